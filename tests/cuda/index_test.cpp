// The GPU's index, packing and rounding logic, on the host. It needs neither a GPU nor nvcc.

#include <algorithm>
#include <array>
#include <cfloat>
#include <numeric>

#include "cuda/layouts.hpp"
#include "uniquant/cuda/index/tile_packs.hpp"
#include "uniquant/cuda/index/tilings.hpp"
#include "uniquant/cuda/status.hpp"
#include "uniquant/cuda/thread/encoder.hpp"
#include "uniquant/cuda/thread/fields.hpp"
#include "uniquant/value/range.hpp"

namespace {

using namespace uq::detail::gpu;
namespace scalar = uq::detail::scalar;

/// Counts how often each element is in a thread's runs.
class Coverage {
 public:
  explicit Coverage(const uq::Layout& layout)
      : layout_(layout), packing_(layout), visits_(layout.size()) {}

  template <int Granule>
  void operator()(const Strips<Granule>& strips) {
    for_tiles(strips.tiles, [&](std::size_t block, std::size_t element) {
      const auto granule = static_cast<int>((element - strips.tiles[block].first) / Granule);
      return block * strips.packs_per_tile + static_cast<std::size_t>(strips.pack_of(granule));
    });
  }

  void operator()(const Windows& windows) {
    for_tiles(windows.tiles, [&](std::size_t block, std::size_t element) {
      const auto [elements, packs] = Windows::around(packing_, windows.tiles[block]);
      const std::size_t pack = layout_.pack_of(element);
      const std::size_t last =
          layout_.start_of(pack) + (layout_.length_of(pack) - 1) * layout_.inner;
      const bool fits = elements.count <= tuning::tile_values &&
                        elements.first <= layout_.start_of(pack) && last < elements.end();
      return fits ? std::clamp(pack, packs.first, packs.end() - 1) : SIZE_MAX;
    });
  }

  void operator()(const LongRows& rows) {
    for (std::size_t block = 0; block < rows.blocks; ++block) {
      const Pieces::Piece piece = rows.pieces.at(packing_, block);
      for (int i = 0; i < LongRows::threads * rows.pieces.batches; ++i) {
        visit(LongRows::runs(piece.rows, i / LongRows::threads, i % LongRows::threads),
              rows.owns_bytes, [&](std::size_t) { return piece.slab; });
      }
    }
  }

  void operator()(const Panels& panels) {
    for (std::size_t index = 0; index < panels.blocks * static_cast<std::size_t>(panels.lanes);
         ++index) {
      const auto cell = panels.cells.at(packing_, index);
      for (int i = 0; i < panels.groups * panels.cells.pieces.batches; ++i) {
        visit(panels.runs(packing_, cell, i / panels.groups, i % panels.groups), panels.owns_bytes,
              [&](std::size_t element) {
                return cell.first_pack + element % layout_.inner - cell.column;
              });
      }
    }
  }

  [[nodiscard]] bool is_exact() const {
    return wrong_ == 0 && std::ranges::all_of(visits_, [](int n) { return n == 1; });
  }

 private:
  template <class PackOf>
  void for_tiles(const Tiles& tiles, const PackOf& pack_of) {
    for (std::size_t block = 0; block < tiles.blocks(); ++block) {
      for (int thread = 0; thread < tuning::tile_threads; ++thread) {
        visit(OctetRuns::of_tile(tiles[block], thread, tuning::tile_threads), true,
              [&](std::size_t element) { return pack_of(block, element); });
      }
    }
  }

  template <class PackOf>
  void visit(const OctetRuns& runs, bool owns_bytes, const PackOf& pack_of) {
    for (int k = 0; k < runs.count; ++k) {
      const std::size_t end = runs.start(k) + static_cast<std::size_t>(runs.width_of(k));
      wrong_ +=
          owns_bytes && (runs.start(k) % 8 != 0 || (end % 8 != 0 && end != layout_.size())) ? 1 : 0;
      for (std::size_t element = runs.start(k); element < end; ++element) {
        ++visits_.at(element);
        wrong_ += pack_of(element) == layout_.pack_of(element) ? 0 : 1;
      }
    }
  }

  uq::Layout layout_;
  Packing packing_;
  std::vector<int> visits_;
  int wrong_ = 0;
};

}  // namespace

TEST_CASE("dividing by a reciprocal is exact below 2^63") {
  std::mt19937_64 random(1);
  std::size_t wrong = 0;
  for (int i = 0; i < 200'000; ++i) {
    const std::size_t near_power = (std::size_t{1} << random() % 63) + random() % 3;
    const std::size_t value =
        std::max<std::size_t>(i % 2 == 0 ? near_power - 1 : random() >> (1 + random() % 63), 1);
    const std::size_t multiple = (random() >> (1 + random() % 8)) / value * value;
    for (const std::size_t number : {multiple, multiple - (multiple == 0 ? 0 : 1), SIZE_MAX / 2}) {
      const Division division = Divisor(value).divide(number);
      wrong +=
          division.quotient == number / value && division.remainder == number % value ? 0U : 1U;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("packs are where the layout says, past 2^32 elements too") {
  std::mt19937_64 random(2);
  std::size_t wrong = 0;
  for (int i = 0; i < 1'000'000; ++i) {
    const auto extent = [&] { return 1 + random() % (std::size_t{1} << random() % 19); };
    const uq::Layout layout{7 + extent(), extent(), i % 2 == 0 ? 1 : extent(), 2 * extent()};
    const Packing packing(layout);
    const std::size_t element = random() % layout.size();
    const OffsetDivisors divisors(packing);
    const auto offset = static_cast<int>(element % tuning::tile_values);
    const TilePacks packs(packing, divisors, element / tuning::tile_values);
    packs.with_locator<true>([&](const auto& locate) {
      const auto later = packs.pack_at<std::size_t>(offset, locate(offset));
      wrong += packs.first_slab() * layout.inner + later == layout.pack_of(element) &&
                       later < TilePacks::most_packs(packing)
                   ? 0U
                   : 1U;
    });
    const std::size_t pack = packing.pack_of(element);
    const auto [slab, column] = packing.split(pack);
    const Interval rows = packing.rows_of(slab);
    wrong += rows.first * layout.inner + column == layout.start_of(pack) &&
                     rows.count == layout.length_of(pack)
                 ? 0U
                 : 1U;
  }
  CHECK(wrong == 0);
}

TEST_CASE("every tiling gives each element, and each byte of codes, to one thread") {
  std::array<int, std::variant_size_v<Tiling>> uses{};
  for (unsigned seed = 0; seed < 1000; ++seed) {
    test::Generator generator(seed);
    const uq::Layout layout =
        test::gpu_layout(generator, static_cast<std::size_t>(test::gpu_pack_size(generator)));
    INFO(layout.outer, " x ", layout.axis, " x ", layout.inner, " in packs of ", layout.pack_size);
    const Tiling tiling = tiling_for(Packing(layout));
    Coverage coverage(layout);
    std::visit(coverage, tiling);
    REQUIRE(coverage.is_exact());
    ++uses.at(tiling.index());
  }
  CHECK(std::ranges::min(uses) > 30);
}

TEST_CASE("octets and their words are the stored bytes") {
  test::Generator generator(3);
  for (int i = 0; i < 500; ++i) {
    const uq::FormatSpec format = generator.format();
    std::array<std::uint8_t, 32> expected{};
    std::array<std::uint64_t, 5> fields{};
    for (std::size_t place = 0; place < 4; ++place) {
      Octet octet;
      std::array<int, 8> codes{};
      for (std::size_t k = 0; k < 8; ++k) {
        const auto rank = static_cast<int>(generator.below(std::size_t{1} << format.bits));
        octet.set(format, static_cast<int>(k), rank);
        codes[k] = rank + scalar::lowest_code(format);
        scalar::write_field(expected.data(), 8 * place + k, format.bits, codes[k]);
      }
      fields[place] = octet.fields(format);
      const auto bytes = static_cast<std::size_t>(format.bits);
      REQUIRE(std::memcmp(&fields[place], &expected[place * bytes], bytes) == 0);
      REQUIRE(code_in(format, static_cast<std::uint32_t>(fields[place]), 3) == codes[3]);
    }
    if (std::has_single_bit(static_cast<unsigned>(format.bits))) continue;
    std::array<std::uint8_t, 32> joined{};
    for (int place = 0; place < 4; ++place) {
      const auto* const own = fields.data() + place;
      const auto words =
          QuadWords::of(format.bits, place, own[0], static_cast<std::uint32_t>(own[1]));
      const std::array both{words.first, words.second};
      std::memcpy(joined.data() + static_cast<std::ptrdiff_t>(place) * format.bits + words.skip,
                  both.data(), 4 * static_cast<std::size_t>(words.count));
    }
    REQUIRE(joined == expected);
  }
}

// Only next to a tie could an error in the last bit change a code.
TEST_CASE("the encoder rounds as a division does, next to every tie") {
  constexpr uq::FormatSpec format{8, 32, uq::ScalarType::Float32, uq::Scheme::Asymmetric};
  test::Generator generator(4);
  std::size_t wrong = 0;
  for (std::int32_t i = 0; i < 8192; ++i) {
    // All significands of the 16-bit types, then the last ones of float, then random ones.
    std::int32_t significand = i < 1024 ? i << 13 : 0x7f'ffff - (i - 1024);
    if (i >= 2048) significand = static_cast<std::int32_t>(generator.below(1 << 23));
    const float scale = scalar::as_floats(
        generator.pick({1, 2, 60, 126, 127, 128, 190, 245, 254}) << 23 | significand);
    const Encoder encoder({scale, 0});
    for (int below = 0; below < 255; ++below) {
      const auto tie =
          scalar::as_bits(std::min((static_cast<float>(below) + 0.5F) * scale, FLT_MAX / 2));
      for (const std::int32_t bits : {tie - 2, tie - 1, tie, tie + 1, tie + 2}) {
        const float value = scalar::as_floats(bits);
        wrong += encoder.rank(format, value) == scalar::encode(format, value, scale, 0) ? 0U : 1U;
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("so does its short way, for all significands of 16-bit values and scales") {
  constexpr uq::FormatSpec format{8, 32, uq::ScalarType::Float16, uq::Scheme::Asymmetric};
  std::size_t wrong = 0;
  // A half's significands include a bfloat16's, and a bfloat16's exponents a half's.
  for (const std::int32_t exponent : {1, 127, 254}) {
    for (std::int32_t significand = 0; significand < 1024; ++significand) {
      const float scale = scalar::as_floats(exponent << 23 | significand << 13);
      const int zero_point = significand % 2 * 255;
      const Encoder encoder({scale, zero_point});
      for (std::int32_t bits = std::max(exponent - 2, 0) << 10;
           bits < std::min(exponent + 10, 255) << 10; ++bits) {
        const float value = scalar::as_floats(bits << 13 | significand << 31);
        wrong += encoder.rank(format, value, NarrowOperands{}) ==
                         scalar::encode(format, value, scale, zero_point)
                     ? 0U
                     : 1U;
      }
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("statuses order as problems are reported") {
  using uq::cuda::Status;
  constexpr std::size_t far = std::size_t{1} << 50;
  CHECK(Status::of(uq::Problem::Infinite, 3).key < Status::of(uq::Problem::NotANumber, 4).key);
  CHECK(Status::of(uq::Problem::NotANumber, far).key <
        Status::of(uq::Problem::ScaleOverflow, 0).key);
  CHECK(Status::of(uq::Problem::ScaleOverflow, far).index() == far);
  CHECK(Status::of(uq::Problem::ScaleOverflow, far).problem() == uq::Problem::ScaleOverflow);
}

TEST_CASE("bins") {
  const uq::Bins bins(4, {-1, 3});
  for (const auto& [value, bin] :
       {std::pair{-9.0F, 0}, {-1, 0}, {-0.01F, 0}, {0, 1}, {1.99F, 2}, {3, 3}, {FLT_MAX, 3}}) {
    CHECK(bins.index_of(value) == bin);
  }
  CHECK(uq::Bins(4, {0, 4}, uq::Bins::Of::Magnitudes).index_of(-2.5F) == 2);
  CHECK(uq::Bins(4, {-FLT_MAX, FLT_MAX}).index_of(1e38F) == 2);
  CHECK(uq::Bins(4, {7, 7}).index_of(7) == 0);
  CHECK_ERROR(uq::OptionError, uq::Bins(0, {0, 1}), "1 to 8192 bins");
  CHECK_ERROR(uq::OptionError, uq::Bins(4, {}), "finite, rising range");
}
