// The passes for calibration, against plain loops.

#include <cfloat>
#include <cmath>

#include "cuda/device_memory.cuh"
#include "uniquant/cuda/statistics.cuh"

using uq::Channels;
using uq::cuda::Status;

TEST_CASE_TEMPLATE("min and max of each channel", T, float, __half, __nv_bfloat16) {
  for (const Channels channels : std::vector<Channels>{{1, 1, 1},
                                                       {1, 1, 9001},
                                                       {700, 1, 3},
                                                       {500, 3, 1},
                                                       {3, 200, 1},
                                                       {70, 5, 9},
                                                       {2, 7, 33},
                                                       {1, 3, 5000}}) {
    const std::size_t size = channels.outer * channels.count * channels.inner;
    std::vector<uq::Range> expected(channels.count);
    const test::DeviceBytes ranges(expected);
    // A batch of each sign, so that neither end is ever zero, and then one of both.
    for (const float mean : {size % 2 == 0 ? 9.0F : -9.0F, 0.0F}) {
      std::vector<T> values;
      for (const float value : test::normal(size)) {
        uq::Range& range = expected[values.size() / channels.inner % channels.count];
        const auto rounded = static_cast<float>(values.emplace_back(value + mean));
        range = {std::min(range.min, rounded), std::max(range.max, rounded)};
      }
      const test::DeviceBytes input(values, sizeof(T));
      uq::cuda::min_max_async(input.data<T>(), channels, ranges.data<uq::Range>());
      CHECK((ranges.read<uq::Range>() == expected));
    }
  }
}

TEST_CASE_TEMPLATE("a histogram adds each value to its bin", T, float, __half) {
  for (const auto what : {uq::Bins::Of::Values, uq::Bins::Of::Magnitudes}) {
    const uq::Bins bins(2048, {-2, 3}, what);
    std::vector<std::uint64_t> expected(2048, std::uint64_t{1} << 32);
    const test::DeviceBytes counts(expected);
    for (const std::size_t size : {1U, 20'003U}) {
      std::vector<T> values;
      for (const float value : test::normal(size)) {
        ++expected[static_cast<std::size_t>(
            bins.index_of(static_cast<float>(values.emplace_back(value))))];
      }
      const test::DeviceBytes input(values);
      uq::cuda::histogram_async(input.data<T>(), size, bins, counts.data<std::uint64_t>());
      CHECK((counts.read<std::uint64_t>() == expected));
    }
  }
}

TEST_CASE("both passes skip NaN and infinity, and report the first") {
  std::vector<float> values(9000, 1);
  values[8000] = NAN;
  values[4321] = -INFINITY;
  values[4322] = -FLT_MAX;
  const test::DeviceBytes input(values);
  const test::DeviceBytes status(sizeof(Status));
  const auto is_reported = [&] {
    return status.read<Status>()[0].key == Status::of(uq::Problem::Infinite, 4321).key;
  };

  const test::DeviceBytes range(std::vector<uq::Range>(1));
  uq::cuda::min_max_async(input.data<float>(), values.size(), range.data<uq::Range>(),
                          {.status = status.data<Status>()});
  CHECK(range.read<uq::Range>()[0] == uq::Range{-FLT_MAX, 1});
  CHECK(is_reported());

  const test::DeviceBytes counts(std::vector<std::uint64_t>(2));
  uq::cuda::histogram_async(input.data<float>(), values.size(), {2, {-FLT_MAX, 1}},
                            counts.data<std::uint64_t>(), {.status = status.data<Status>()});
  CHECK(counts.read<std::uint64_t>() == std::vector<std::uint64_t>{1, 8997});
  CHECK(is_reported());
}
