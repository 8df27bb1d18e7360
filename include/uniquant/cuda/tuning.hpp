#pragma once

// Sizes that decide speed and never results. They follow from an H100's published limits and from
// the compiler's register counts. docs/performance.md has what they reach on an H200.

#include <cstddef>

namespace uniquant::detail::gpu::tuning {

inline constexpr int warp = 32;

/// Eight codes are whole bytes at any width, so a thread encodes runs of eight values.
inline constexpr int octet = 8;

/// A thread loads this many runs before it uses one. Half the threads of a multiprocessor then have
/// 64 KiB or more in flight, where 3 TB/s at 700 ns needs 16.
inline constexpr int runs_per_batch = 4;

/// Small blocks, so that some are loading while others wait at a barrier.
inline constexpr int tile_threads = 128;
inline constexpr int tile_values = tile_threads * runs_per_batch * octet;

/// A tile that is emptier than this costs more than a second pass over the values.
inline constexpr int sparsest_tile = 1536;

/// A long pack's last batch stays in registers and the others are read again from L2. Past this
/// many batches those would have left it, so the pack is split among blocks instead.
inline constexpr int cached_batches = 4;
inline constexpr int long_row_threads = 256;

/// Blocks of 256 threads on a multiprocessor. With four, run-time formats would spill registers.
inline constexpr int resident_blocks = 3;

/// A panel's row is 128 values, or more if its packs are short. Up to 16 threads share a column.
inline constexpr int fewest_panel_lanes = 16;
inline constexpr int most_panel_groups = 16;

/// Narrower panels would scatter their codes in pieces under 8 bytes.
inline constexpr int narrowest_panel = 32;

/// The rows that a thread decodes with one set of scales.
inline constexpr int decoded_rows = 8;

/// The same for a thread that has only one column.
inline constexpr int decoded_column_rows = 16;

/// The values that a thread looks at for each atomic update of a range, and loads at a time.
inline constexpr std::size_t ranged_values = 64;
inline constexpr int ranged_loads = 16;

/// A few for each multiprocessor: every block ends with an atomic addition for each bin.
inline constexpr std::size_t histogram_blocks = 1024;

/// One thread's pinned memory. A slot takes longer to cross PCIe than a copy takes to start.
inline constexpr std::size_t transfer_slots = 4;
inline constexpr std::size_t transfer_bytes = std::size_t{256} << 10;

}  // namespace uniquant::detail::gpu::tuning
