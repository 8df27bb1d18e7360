#pragma once

#include <cub/warp/warp_reduce.cuh>

#include "uniquant/cuda/runtime.cuh"
#include "uniquant/cuda/thread/parameters.cuh"
#include "uniquant/cuda/thread/values.cuh"
#include "uniquant/value/range.hpp"

namespace uniquant::detail::gpu {

/// A range as integers that order as its floats do, with -0 below +0.
struct Bracket {
  std::int32_t low = INT32_MAX;
  std::int32_t high = INT32_MIN;

  /// Turns the bits of a float into such an integer, and back.
  __device__ static std::int32_t reorder(std::int32_t bits) {
    return bits ^ (bits >> 31 & magnitude_bits);
  }

  __device__ static Bracket of(float value) {
    const std::int32_t key = reorder(scalar::as_bits(value));
    return {key, key};
  }

  __device__ Bracket operator|(const Bracket& other) const {
    return {scalar::min(low, other.low), scalar::max(high, other.high)};
  }

  /// Atomically. Most threads find that they have nothing to add.
  __device__ void widen(Range& range) const {
    auto& min_bits = reinterpret_cast<std::int32_t&>(range.min);
    auto& max_bits = reinterpret_cast<std::int32_t&>(range.max);
    if (low < reorder(min_bits)) {
      if (low >= 0) atomicMin(&min_bits, low);
      if (low < 0) {
        atomicMax(reinterpret_cast<unsigned*>(&min_bits), static_cast<unsigned>(reorder(low)));
      }
    }
    if (high > reorder(max_bits)) {
      if (high >= 0) atomicMax(&max_bits, high);
      if (high < 0) {
        atomicMin(reinterpret_cast<unsigned*>(&max_bits), static_cast<unsigned>(reorder(high)));
      }
    }
  }
};

template <ScalarType Type>
struct MinMaxJob {  // NOLINT(*-member-init): an aggregate
  const Bits<Type>* values;
  std::size_t size = 0;
  Divisor channels;
  Divisor inner;
  Range* ranges = nullptr;
  cuda::Status* status = nullptr;

  /// Of the finite ones among every `step`-th element from `first` up to `end`.
  [[nodiscard]] __device__ Bracket measure(std::size_t first, std::size_t end,
                                           std::size_t step) const {
    Bracket all;
#pragma unroll 1
    for (std::size_t i = first; i < end;) {
      Bits<Type> loaded[tuning::ranged_loads];  // past the end, the first again
#pragma unroll
      for (Bits<Type>& bits : loaded) {
        bits = values[i < end ? i : first];
        i += step;
      }
#pragma unroll
      for (const Bits<Type> bits : loaded) all = all | Bracket::of(scalar::from_bits(Type, bits));
    }
    if (all.low >= ~largest_float && all.high <= largest_float) return all;

    Bracket finite;
#pragma unroll 1
    for (std::size_t i = first; i < end; i += step) {
      const float value = scalar::from_bits(Type, values[i]);
      if (scalar::is_finite(value)) {
        finite = finite | Bracket::of(value);
      } else {
        report_non_finite(status, value, i);
      }
    }
    return finite;
  }
};

/// For channels in long rows: a warp for each piece of a row.
template <ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    min_max_rows(const MinMaxJob<Type> job, const Divisor pieces_per_row) {
  using WarpReduce = cub::WarpReduce<Bracket>;
  constexpr unsigned warps = tuning::tile_threads / tuning::warp;
  __shared__ typename WarpReduce::TempStorage reducing[warps];

  const unsigned warp = threadIdx.x / tuning::warp;
  const unsigned lane = threadIdx.x % tuning::warp;
  const auto [row, part] = pieces_per_row.divide(std::size_t{blockIdx.x} * warps + warp);
  const Interval elements{row * job.inner.value(), job.inner.value()};
  if (elements.first >= job.size) return;
  const Interval piece = elements.piece(part, tuning::warp * tuning::ranged_values);
  const Bracket bracket = WarpReduce(reducing[warp])
                              .Reduce(job.measure(piece.first + lane, piece.end(), tuning::warp),
                                      [](const Bracket& a, const Bracket& b) { return a | b; });
  if (lane == 0) bracket.widen(job.ranges[job.channels.divide(row).remainder]);
}

/// For channels that alternate quickly. `step` is whole planes, so a thread stays in its channel.
template <ScalarType Type>
__global__ void __launch_bounds__(tuning::tile_threads)
    min_max_columns(const MinMaxJob<Type> job, const std::size_t step) {
  const std::size_t first = std::size_t{blockIdx.x} * tuning::tile_threads + threadIdx.x;
  if (first >= step) return;
  const std::size_t channel = job.channels.divide(job.inner.divide(first).quotient).remainder;
  job.measure(first, job.size, step).widen(job.ranges[channel]);
}

template <ScalarType Type>
void run(const MinMaxJob<Type>& job, cudaStream_t stream) {
  const std::size_t inner = job.inner.value();
  if (inner >= tuning::warp) {
    const Divisor pieces_per_row(ceil_div(inner, tuning::warp * tuning::ranged_values));
    const std::size_t threads = job.size / inner * pieces_per_row.value() * tuning::warp;
    launch(min_max_rows<Type>, Grid::of(threads), stream, job, pieces_per_row);
  } else {
    const std::size_t plane = job.channels.value() * inner;
    const std::size_t step = ceil_div(job.size / plane, tuning::ranged_values) * plane;
    launch(min_max_columns<Type>, Grid::of(step), stream, job, step);
  }
}

}  // namespace uniquant::detail::gpu
