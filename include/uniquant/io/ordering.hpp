#pragma once

// Sorting descriptions of tensors and files. All share one instance of the algorithm, since each
// more would add a third of a second to every user's compilation.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

namespace uniquant::detail {

using Indices = std::vector<std::size_t>;

inline Indices indices_below(std::size_t count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

[[gnu::noinline]] inline Indices sorted_indices(
    std::size_t count, const std::function<bool(std::size_t, std::size_t)>& less) {
  Indices indices = indices_below(count);
  // Stable, without std::stable_sort, of which clang 19 warns in GCC 12's library.
  std::sort(indices.begin(), indices.end(),
            [&](std::size_t a, std::size_t b) { return a < b ? !less(b, a) : less(a, b); });
  return indices;
}

/// The items' indices, in the order of their keys. Ties stay in order.
template <class T, std::invocable<const T&> KeyOf>
Indices order_by(const std::vector<T>& items, const KeyOf& key_of) {
  return sorted_indices(items.size(), [&](std::size_t a, std::size_t b) {
    return std::invoke(key_of, items[a]) < std::invoke(key_of, items[b]);
  });
}

/// Moves the item at `order[i]` to `i`, in place.
template <class T>
void reorder(std::vector<T>& items, Indices order) {
  for (std::size_t start = 0; start < order.size(); ++start) {
    for (std::size_t i = start; order[i] != i;) {  // around one cycle
      const std::size_t from = std::exchange(order[i], i);
      if (from == start) break;
      std::swap(items[i], items[from]);
      i = from;
    }
  }
}

template <class T, std::invocable<const T&> KeyOf>
void sort_by(std::vector<T>& items, const KeyOf& key_of) {
  reorder(items, order_by(items, key_of));
}

}  // namespace uniquant::detail
