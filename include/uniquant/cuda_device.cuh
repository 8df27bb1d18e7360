#pragma once

/// A GPU for the model calls, which then write the same files as on the CPU:
///
///     uniquant::quantize("net.keras", {.device = uniquant::cuda::device()});
///
/// This compiles the kernels of every format, so include it in one source file. That file does not
/// need <uniquant/model.hpp>.

#if !defined(__CUDACC__) || __cplusplus < 202002L
#error "uniquant: include this in a .cu file that is compiled with -std=c++20"
#endif

#include <memory>
#include <optional>

#include "uniquant/cuda/accelerator.cuh"
#include "uniquant/tensor/device.hpp"

namespace uniquant::cuda {

/// The GPU with this number, or else the current one. Throws a DeviceError if it cannot be used.
[[nodiscard]] inline Device device(std::optional<int> number = std::nullopt) {
  return Device(std::make_shared<detail::gpu::GpuAccelerator>(
      number ? *number : detail::gpu::current_device()));
}

}  // namespace uniquant::cuda
