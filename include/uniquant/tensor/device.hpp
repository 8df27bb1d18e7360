#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "uniquant/pack/packed.hpp"

namespace uniquant {

namespace detail {

/// Runs the pack kernels somewhere else, on dense arrays of the host's. Threads may share one.
class Accelerator {
 public:
  Accelerator() = default;
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  virtual ~Accelerator() = default;

  /// False if there is a value that the format cannot hold.
  [[nodiscard]] virtual bool quantize(const std::uint8_t* values, ScalarType type,
                                      const Packed<std::uint8_t>& packed) = 0;

  virtual void dequantize(const Packed<const std::uint8_t>& packed, std::uint8_t* values,
                          ScalarType type, bool literal, bool balanced) = 0;
};

}  // namespace detail

/// Where a model's arithmetic runs: the CPU, or a GPU from `uniquant::cuda::device()`. This type is
/// plain C++, so only the source file that makes a GPU's needs nvcc.
class Device {
 public:
  Device() = default;
  explicit Device(std::shared_ptr<detail::Accelerator> accelerator)
      : accelerator_(std::move(accelerator)) {}

  /// Null where the CPU does the work, as it does for doubles everywhere.
  [[nodiscard]] detail::Accelerator* accelerator_for(ScalarType type) const noexcept {
    return type == ScalarType::Float64 ? nullptr : accelerator_.get();
  }

 private:
  std::shared_ptr<detail::Accelerator> accelerator_;
};

}  // namespace uniquant
