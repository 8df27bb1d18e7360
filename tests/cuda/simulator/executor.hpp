#pragma once

#include <cstdint>
#include <vector>

#include "memory.hpp"
#include "ptx.hpp"

namespace simulator {

struct Launch {
  const Kernel* kernel;
  int device;
  std::size_t blocks;
  std::size_t threads;
  std::size_t dynamic_shared_bytes;
  std::vector<std::uint8_t> parameters;
};

/// Runs the blocks one by one, out of order. Fails at an access that is out of bounds, misaligned
/// or on another device, at a race in shared memory, and at a shuffle that some lane does not
/// reach.
///
/// Of more than 100,000 blocks, only the 64 at each end are run.
void execute(const Launch& launch, const Memory& memory);

}  // namespace simulator
