#pragma once

// What the quantizing kernels share.

#include <cstddef>
#include <cstdint>

#include "uniquant/cuda/thread/codes.cuh"
#include "uniquant/cuda/thread/extents.cuh"
#include "uniquant/cuda/thread/parameters.cuh"

namespace uniquant::detail::gpu {

/// A block's dynamic shared memory.
extern __shared__ Encoder shared_encoders[];

/// Packs that are split among blocks take two launches, with their extents in scratch space
/// between.
struct Pass {
  bool measures = true;
  bool finishes = true;
  scalar::Extent* extents = nullptr;

  /// The second launch goes backwards, to start with what the first has left in L2.
  [[nodiscard]] __device__ std::size_t block() const {
    return measures ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
  }

  /// With nothing to measure, a block loads only the batch that it encodes first.
  [[nodiscard]] __device__ int first_batch(int batches, bool encodes) const {
    if (measures) return 0;
    return encodes ? batches - 1 : batches;
  }
};

/// The order in which a batch is encoded, so that one encoder at a time is in registers.
enum class Across : std::uint8_t { Runs, Columns };

template <AnyFormat F, ScalarType Type>
struct QuantizeJob {  // NOLINT(*-member-init): an aggregate
  const Bits<Type>* values;
  cuda::MutableQuantizedView<F> q;
  Packing packing;
  cuda::Status* status = nullptr;

  [[nodiscard]] __device__ float value(std::size_t index) const {
    return scalar::from_bits(Type, values[index]);
  }

  /// Encodes and stores a batch, whose value `i` of run `k` belongs to `encoder_at(k, i)`. All
  /// lanes of a warp must call it together.
  template <Across Order = Across::Runs, std::invocable<int, int> EncoderAt>
  __device__ void encode(const Batch<Type>& batch, const OctetRuns& runs,
                         const EncoderAt& encoder_at) const {
    Octet octets[OctetRuns::most];
    const auto round = [&](auto operands) {
#pragma unroll
      for (int n = 0; n < OctetRuns::most * tuning::octet; ++n) {
        const int k = Order == Across::Runs ? n / tuning::octet : n % OctetRuns::most;
        const int i = Order == Across::Runs ? n % tuning::octet : n / OctetRuns::most;
        octets[k].set(q.format, i, encoder_at(k, i).rank(q.format, batch[k][i], operands));
      }
    };
    if (Type != ScalarType::Float32 && q.format.scale_type != ScalarType::Float32) {
      round(NarrowOperands{});
    } else {
      round(AnyOperands{});
    }
    store_codes(q.format, q.codes, runs, octets);
  }

  /// Does what this pass has to with the extent of some rows of a pack.
  __device__ Encoder conclude(const Pass& pass, std::size_t pack, scalar::Extent extent,
                              Interval rows, std::size_t column, bool starts_pack) const {
    if (!pass.finishes) {
      merge_atomically(pass.extents[pack], extent);
      return {};
    }
    if (!pass.measures) extent = pass.extents[pack];
    const auto parameters = Parameters::of(q.format, extent);
    if (starts_pack) store_parameters(q, pack, parameters);
    if (!scalar::is_finite(parameters.scale)) blame(extent, rows, column);
    return Encoder(parameters);
  }

  /// For a pack without a finite scale: reports the first culprit in some of its rows.
  __device__ void blame(const scalar::Extent& extent, Interval rows, std::size_t column) const {
    const std::int32_t peak = scalar::peak_of(extent);
#pragma unroll 1
    for (std::size_t row = rows.first; row < rows.end(); ++row) {
      const std::size_t index = row * packing.inner() + column;
      const float culprit = value(index);
      if (!scalar::is_finite(culprit)) return report_non_finite(status, culprit, index);
      if (scalar::magnitude_of(culprit) == peak) {
        return report(status, Problem::ScaleOverflow, index);
      }
    }
  }
};

}  // namespace uniquant::detail::gpu
