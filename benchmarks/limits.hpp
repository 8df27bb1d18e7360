#pragma once

#include <span>

/// For spans that start and end on a multiple of 256 bytes.
namespace limits {

void read(std::span<const float> values);
void write(std::span<float> values);
void stream(std::span<float> values);

}  // namespace limits
