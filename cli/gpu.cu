#include "gpu.hpp"
#include "uniquant/cuda_device.cuh"

uniquant::Device uniquant::cli::open_gpu() { return cuda::device(); }
