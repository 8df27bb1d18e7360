#pragma once

// What the codec `trees` codes. The numbers are part of the file format.

#include <cstdint>

#include "uniquant/entropy/mixing_coder.hpp"
#include "uniquant/value/real.hpp"

namespace uniquant::detail::tree_coding {

enum class Field : std::uint8_t {
  Setting,
  Gap,
  GainFactor,
  Output,
  IsSplit,
  Feature,
  IsCategorical,
  IsInside,
  Threshold,
  Missing,
  Category,
  Spare,
  Number,
  Step,
  Predictor,
  Leaf,
  Float,
  CoverBits,
  RootCover,
  Side,
  Octave,
  Mantissa,
  Factor,
  Gain,
  Weight,
  Miss,
  Count,
};

static_assert(static_cast<std::size_t>(Field::Count) <= MixingCoder::most_fields);

/// A float of which so many bits are set, and which is most often `usual` or near it.
inline float code_near(MixingCoder& coder, const MixingCoder::Topic& topic, float value,
                       float usual, int mantissa_bits) {
  const int dropped = 23 - mantissa_bits;
  return float_from(coder.change(topic, bits_in(value) >> dropped, bits_in(usual) >> dropped)
                    << dropped);
}

/// Codes a run of numbers of similar size, each against the width of those before.
class Widths {
 public:
  [[nodiscard]] int usual() const { return (sixteenths_ + 8) / 16; }
  [[nodiscard]] int fraction() const { return (sixteenths_ + 8) % 16 / 4; }

  void add(std::uint32_t size) { sixteenths_ += (16 * width_of(size) - sixteenths_) / 8; }

 private:
  int sixteenths_ = 0;
};

}  // namespace uniquant::detail::tree_coding
