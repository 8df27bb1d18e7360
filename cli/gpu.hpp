#pragma once

#include "uniquant/tensor/device.hpp"

namespace uniquant::cli {

/// Throws a DeviceError if there is none, or if the command was built without CUDA.
Device open_gpu();

}  // namespace uniquant::cli
