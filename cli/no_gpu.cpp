#include "gpu.hpp"

uniquant::Device uniquant::cli::open_gpu() {
  throw DeviceError(
      "this program was built without CUDA; build it where CMake finds nvcc 12.8 or later, or use "
      "the CPU");
}
