// What each PTX operation computes. Nothing here comes from the library under test.

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <map>

#include "ptx.hpp"

namespace simulator {
namespace {

using In = const Instruction&;
using Args = const Inputs&;
using Table = std::map<std::string, Operation>;

Word mask(Word bits) { return bits >= 64 ? ~Word{0} : (Word{1} << bits) - 1; }

/// As a number, whatever the type's sign.
__int128_t number(const Type& type, Word word) {
  const Word extended = type.extend(word);
  return type.kind == 's' ? __int128_t{static_cast<std::int64_t>(extended)} : __int128_t{extended};
}

float flushed(In in, float value) {
  return in.flushes && std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0F, value) : value;
}

float real(In in, Word word) {
  return flushed(in, std::bit_cast<float>(static_cast<std::uint32_t>(word)));
}

Word bits_of(In in, float value) {
  return std::isnan(value) ? 0x7fff'ffff : std::bit_cast<std::uint32_t>(flushed(in, value));
}

Word narrowed(In in, Word word) {
  const float value = real(in, word);
  if (std::isnan(value)) return 0x7fff;
  return in.type.kind == 'h' ? std::bit_cast<std::uint16_t>(Eigen::bfloat16(value))
                             : std::bit_cast<std::uint16_t>(Eigen::half(value));
}

template <class Function>
Word on_numbers(In in, Args x) {
  return static_cast<Word>(Function{}(number(in.type, x[0]), number(in.type, x[1])));
}

template <class Function>
Word on_words(In /*in*/, Args x) {
  return Function{}(x[0], x[1]);
}

template <class Function>
Word on_reals(In in, Args x) {
  return bits_of(in, Function{}(real(in, x[0]), real(in, x[1])));
}

template <class Function>
Word divide(In in, Args x) {
  return in.type.extend(x[1]) == 0 ? ~Word{0} : on_numbers<Function>(in, x);
}

Word wide_product(In in, Args x) { return in.type.extend(x[0]) * in.type.extend(x[1]); }
Word both_words(Args x) { return x[1] << 32 | (x[0] & mask(32)); }
Word copy(In /*in*/, Args x) { return x[0]; }
Word choose(In /*in*/, Args x) { return (x[2] & 1) != 0 ? x[0] : x[1]; }

const Table on_integers{
    {"mov", copy},
    {"cvta", copy},
    {"selp", choose},
    {"cvt", [](In in, Args x) { return in.type.extend(in.source.extend(x[0])); }},
    {"add", on_words<std::plus<>>},
    {"sub", on_words<std::minus<>>},
    {"neg", [](In, Args x) { return -x[0]; }},
    {"mul.lo", on_words<std::multiplies<>>},
    {"mul.wide", wide_product},
    {"mul.hi",
     [](In in, Args x) {
       const auto product = static_cast<__uint128_t>(number(in.type, x[0])) *
                            static_cast<__uint128_t>(number(in.type, x[1]));
       return static_cast<Word>(product >> in.type.bits);
     }},
    {"mad.lo", [](In, Args x) { return x[0] * x[1] + x[2]; }},
    {"mad.wide", [](In in, Args x) { return wide_product(in, x) + x[2]; }},
    {"div", divide<std::divides<>>},
    {"rem", divide<std::modulus<>>},
    {"min", [](In in, Args x) { return on_numbers<std::less<>>(in, x) != 0 ? x[0] : x[1]; }},
    {"max", [](In in, Args x) { return on_numbers<std::less<>>(in, x) != 0 ? x[1] : x[0]; }},
    {"and", on_words<std::bit_and<>>},
    {"or", on_words<std::bit_or<>>},
    {"xor", on_words<std::bit_xor<>>},
    {"not", [](In, Args x) { return ~x[0]; }},
    {"popc", [](In in, Args x) { return static_cast<Word>(std::popcount(in.type.extend(x[0]))); }},
    {"shl", [](In, Args x) { return (x[1] & mask(32)) < 64 ? x[0] << (x[1] & 63) : 0; }},
    {"shr",
     [](In in, Args x) {
       return static_cast<Word>(number(in.type, x[0]) >> std::min<Word>(x[1] & mask(32), 64));
     }},
    {"shf.r.wrap", [](In, Args x) { return both_words(x) >> x[2] % 32; }},
    {"shf.l.wrap", [](In, Args x) { return both_words(x) << x[2] % 32 >> 32; }},
    {"bfe",
     [](In in, Args x) {
       return Type{in.type.kind, static_cast<int>(x[2] & 0xff)}.extend(in.type.extend(x[0]) >>
                                                                       (x[1] & 63));
     }},
    {"bfi",
     [](In, Args x) {
       const Word field = mask(x[3] & 0xff) << (x[2] & 63);
       return (x[0] << (x[2] & 63) & field) | (x[1] & ~field);
     }},
    {"prmt",
     [](In, Args x) {
       Word result = 0;
       for (int i = 0; i < 4; ++i) {
         const Word selector = x[2] >> 4 * i;
         const Word byte = both_words(x) >> selector % 8 * 8 & 0xff;
         result |= ((selector & 8) != 0 ? byte / 128 * 0xff : byte) << 8 * i;
       }
       return result;
     }},
    {"setp.eq", on_numbers<std::equal_to<>>},
    {"setp.ne", on_numbers<std::not_equal_to<>>},
    {"setp.lt", on_numbers<std::less<>>},
    {"setp.le", on_numbers<std::less_equal<>>},
    {"setp.gt", on_numbers<std::greater<>>},
    {"setp.ge", on_numbers<std::greater_equal<>>},
    // From a lane and a distance, the lane to read.
    {"shfl.bfly", on_words<std::bit_xor<>>},
    {"shfl.down", on_words<std::plus<>>},
};

const Table on_singles{
    {"mov", copy},
    {"selp", choose},
    {"neg", [](In in, Args x) { return bits_of(in, -real(in, x[0])); }},
    {"add", on_reals<std::plus<>>},
    {"add.rn", on_reals<std::plus<>>},
    {"mul", on_reals<std::multiplies<>>},
    {"mul.rn", on_reals<std::multiplies<>>},
    {"div.rn", on_reals<std::divides<>>},
    {"fma.rn",
     [](In in, Args x) {
       return bits_of(in, std::fma(real(in, x[0]), real(in, x[1]), real(in, x[2])));
     }},
    {"cvt",
     [](In in, Args x) {
       return bits_of(in, std::bit_cast<Eigen::half>(static_cast<std::uint16_t>(x[0])));
     }},
    {"cvt.rn",
     [](In in, Args x) {
       return in.source.kind == 'f' ? narrowed(in, x[0])
                                    : bits_of(in, static_cast<float>(number(in.source, x[0])));
     }},
    {"cvt.rn.pair", [](In in, Args x) { return narrowed(in, x[0]) << 16 | narrowed(in, x[1]); }},
    {"cvt.rzi",
     [](In in, Args x) { return static_cast<Word>(static_cast<std::int64_t>(real(in, x[0]))); }},
};

}  // namespace

Operation find_operation(const std::string& name, bool on_floats) {
  const Table& table = on_floats ? on_singles : on_integers;
  const auto found = table.find(name);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace simulator
