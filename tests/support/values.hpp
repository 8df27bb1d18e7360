#pragma once

#include <doctest/doctest.h>

#include <bit>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "uniquant/cpu/isa.hpp"

namespace uq = uniquant;

namespace test {

inline std::vector<float> normal(std::size_t count, unsigned seed = 1, float deviation = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<float> distribution(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = distribution(random);
  return values;
}

inline std::vector<uq::Isa> available_isas() {
  std::vector<uq::Isa> isas;
  for (const uq::Isa isa : {uq::Isa::Portable, uq::Isa::Avx2, uq::Isa::Avx512}) {
    if (isa <= uq::best_isa()) isas.push_back(isa);
  }
  return isas;
}

inline std::uint32_t bits(float value) { return std::bit_cast<std::uint32_t>(value); }

/// The message of the exception that `action` must throw.
template <class Exception, class Action>
std::string message_of(const Action& action) {
  try {
    (void)action();
  } catch (const Exception& error) {
    return error.what();
  }
  FAIL("nothing was thrown");
  return {};
}

}  // namespace test

#define CHECK_ERROR(Exception, expression, part)                                         \
  do {                                                                                   \
    const std::string message = test::message_of<Exception>([&] { return expression; }); \
    CHECK_MESSAGE(message.find(part) != std::string::npos, message);                     \
  } while (false)
