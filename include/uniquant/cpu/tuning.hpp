#pragma once

#include <chrono>
#include <cstddef>

// Sizes that affect speed and never results. Measured on an AMD EPYC (Zen 3) with AVX2.
namespace uniquant::detail::tuning {

/// The most values that a kernel holds on its stack: 16 KiB of floats, half of a small L1.
inline constexpr std::size_t stage_values = 4096;

/// Short packs are measured, then encoded, about this many values at a time. From memory, shorter
/// strips prefetch more evenly (16 against 15 GB/s); in cache, longer ones save calls (24 against
/// 22).
inline constexpr std::size_t strip_values = 1024;
inline constexpr std::size_t cached_strip_values = 2048;
inline constexpr std::size_t cached_values = std::size_t{1} << 20;
inline constexpr std::size_t strip_packs = 128;

/// Strided packs side by side. A page of floats keeps the memory's prefetchers useful.
inline constexpr std::size_t panel_width = 1024;

/// How far ahead of a strip its input is prefetched.
inline constexpr std::size_t prefetch_bytes = 8192;

/// The same for a loop that does little but read: 94% of a plain read, against 87% at 8 KiB.
inline constexpr std::size_t read_prefetch_bytes = 256;

/// What a thread takes at a time: about 40 us of work, several times the cost of waking it.
inline constexpr std::size_t task_values = std::size_t{1} << 18;

/// How long a thread polls before it sleeps: the gap between the layers of a network.
inline constexpr std::chrono::microseconds polling_time{200};

/// Outputs from this size bypass the cache, which saves reading each line before it is written.
inline constexpr std::size_t streaming_bytes = std::size_t{24} << 20;

/// Activations that a thread of a product holds on its stack.
inline constexpr std::size_t staged_activation_bytes = 40 << 10;

/// How far ahead of a product its weights are prefetched. From memory, 1 KiB loses 15% at 8 bits.
inline constexpr std::size_t panel_prefetch_bytes = 3072;

/// The multiplications for which a product takes another thread: about 3 us.
inline constexpr std::size_t task_products = std::size_t{1} << 18;

}  // namespace uniquant::detail::tuning
