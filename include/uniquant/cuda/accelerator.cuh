#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "uniquant/cuda/arrays.cuh"
#include "uniquant/cuda/transfers.cuh"
#include "uniquant/cuda/workspace.cuh"
#include "uniquant/tensor/device.hpp"

namespace uniquant::detail::gpu {

/// Each thread that calls gets a stream and buffers of its own, so one chunk's transfers overlap
/// another's kernel. Memory follows the largest chunk, not the model.
class GpuAccelerator final : public Accelerator {
 public:
  explicit GpuAccelerator(int device) : device_(device) {
    const DeviceScope scope(device_);
    idle_.push_back(std::make_unique<Lane>());  // to fail before any work is done
  }

  [[nodiscard]] bool quantize(const std::uint8_t* values, ScalarType type,
                              const Packed<std::uint8_t>& packed) override {
    return with_lane([&](Lane& lane) {
      const auto q = lane.make_room(packed.format, packed.layout, type);
      lane.transfers.upload(lane.values.data(), values, packed.layout.size() * size_of(type));
      as_typed(lane.values, type, [&](const auto* typed) {
        lane.workspace.quantize(typed, q, lane.transfers.stream());
      });
      lane.arrays.for_each(packed, [&](std::uint8_t* device, std::uint8_t* host, std::size_t size) {
        lane.transfers.download(host, device, size);
      });
    });
  }

  void dequantize(const Packed<const std::uint8_t>& packed, std::uint8_t* values, ScalarType type,
                  bool literal, bool balanced) override {
    const bool ok = with_lane([&](Lane& lane) {
      const auto q = lane.make_room(packed.format, packed.layout, type);
      lane.arrays.for_each(packed,
                           [&](std::uint8_t* device, const std::uint8_t* host, std::size_t size) {
                             lane.transfers.upload(device, host, size);
                           });
      as_typed(lane.values, type, [&](auto* typed) {
        lane.workspace.dequantize(q, typed, literal, balanced, lane.transfers.stream());
      });
      lane.transfers.download(values, lane.values.data(), packed.layout.size() * size_of(type));
    });
    if (!ok) throw_damaged_scale();
  }

 private:
  struct Lane {
    Transfers transfers;
    DeviceBuffer values;
    DeviceArrays arrays;
    Workspace workspace;

    cuda::MutableQuantizedView<FormatSpec> make_room(const FormatSpec& format, const Layout& layout,
                                                     ScalarType type) {
      values.reserve(layout.size() * size_of(type));
      arrays.reserve({format, layout});
      workspace.reserve();
      return arrays.view<FormatSpec>(format, layout);
    }
  };

  template <std::invocable<float*> Action>
  static void as_typed(const DeviceBuffer& values, ScalarType type, const Action& action) {
    if (type == ScalarType::BFloat16) return action(values.data<__nv_bfloat16>());
    if (type == ScalarType::Float16) return action(values.data<__half>());
    action(values.data<float>());
  }

  /// Waits once, for all that `work` has enqueued, and tells whether the status is good. A lane
  /// whose work has failed is dropped, with whatever it had left to deliver.
  template <std::invocable<Lane&> Work>
  bool with_lane(const Work& work) {
    const DeviceScope scope(device_);
    std::unique_ptr<Lane> lane = take_lane();
    work(*lane);
    cuda::Status status;
    lane->transfers.download(reinterpret_cast<std::uint8_t*>(&status),
                             reinterpret_cast<const std::uint8_t*>(lane->workspace.status()),
                             sizeof status);
    lane->transfers.finish();
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(lane));
    return status.ok();
  }

  std::unique_ptr<Lane> take_lane() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Lane>();
    std::unique_ptr<Lane> lane = std::move(idle_.back());
    idle_.pop_back();
    return lane;
  }

  int device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace uniquant::detail::gpu
