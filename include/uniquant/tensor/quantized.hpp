#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "uniquant/pack/packed.hpp"
#include "uniquant/pack/reference.hpp"
#include "uniquant/tensor/buffer.hpp"
#include "uniquant/tensor/description.hpp"

namespace uniquant {

namespace detail {

struct Storage;

}  // namespace detail

/// The codes, scales and zero points of a tensor in any format. See docs/formats.md for the bytes.
class QuantizedBase : public TensorDescription {
 public:
  /// Densely packed, in the tensor's element order.
  [[nodiscard]] std::span<const std::uint8_t> codes() const noexcept { return codes_.span(); }
  [[nodiscard]] std::span<std::uint8_t> codes() noexcept { return codes_.span(); }
  [[nodiscard]] std::span<const std::uint8_t> scale_bytes() const noexcept {
    return scales_.span();
  }
  [[nodiscard]] std::span<std::uint8_t> scale_bytes() noexcept { return scales_.span(); }
  /// One for each pack; none if the format is symmetric.
  [[nodiscard]] std::span<const std::uint8_t> zero_points() const noexcept {
    return zero_points_.span();
  }
  [[nodiscard]] std::span<std::uint8_t> zero_points() noexcept { return zero_points_.span(); }

  /// Signed if the format is symmetric. `layout().pack_of(element)` is its pack.
  [[nodiscard]] int code(std::size_t element) const {
    return detail::scalar::read_code(format(), codes_.data(), checked(element, size()));
  }

  [[nodiscard]] float scale(std::size_t pack) const {
    const ScalarType type = format().scale_type;
    return detail::read_element(type, scales_.data() + checked(pack, pack_count()) * size_of(type));
  }

  [[nodiscard]] int zero_point(std::size_t pack) const {
    checked(pack, pack_count());
    return format().scheme == Scheme::Symmetric ? 0 : zero_points_.data()[pack];
  }

  friend bool operator==(const QuantizedBase& a, const QuantizedBase& b) {
    const auto same = [](std::span<const std::uint8_t> x, std::span<const std::uint8_t> y) {
      return std::equal(x.begin(), x.end(), y.begin(), y.end());
    };
    return a.format() == b.format() && a.shape() == b.shape() && a.layout() == b.layout() &&
           (a.order() == b.order() || a.shape().rank() < 2) && same(a.codes(), b.codes()) &&
           same(a.scale_bytes(), b.scale_bytes()) && same(a.zero_points(), b.zero_points());
  }

 protected:
  explicit QuantizedBase(const FormatSpec& format) : TensorDescription(format) {}
  QuantizedBase(const QuantizedBase&) = default;
  QuantizedBase(QuantizedBase&& other) noexcept : QuantizedBase(other.format()) { swap(other); }
  QuantizedBase& operator=(const QuantizedBase& other) { return *this = QuantizedBase(other); }
  QuantizedBase& operator=(QuantizedBase&& other) noexcept {
    swap(other);
    return *this;
  }
  ~QuantizedBase() = default;

  /// Makes room for a tensor, reusing the storage. The arrays are left unset.
  void reset(const TensorDescription& next) {
    become(next, [&](const ArraySizes& sizes) {
      codes_.reset(sizes.codes);
      scales_.reset(sizes.scales);
      zero_points_.reset(sizes.zero_points);
    });
  }

 private:
  friend struct detail::Storage;

  static std::size_t checked(std::size_t index, std::size_t count) {
    if (index < count) return index;
    throw OptionError("index ", index, " is not below ", count);
  }

  void swap(QuantizedBase& other) noexcept {
    std::swap(description(), other.description());
    std::swap(codes_, other.codes_);
    std::swap(scales_, other.scales_);
    std::swap(zero_points_, other.zero_points_);
  }

  detail::Buffer codes_;
  detail::Buffer scales_;
  detail::Buffer zero_points_;
};

/// A tensor in the format `F`, which `dequantize` turns into a `Plain`.
template <AnyFormat F, class Plain = std::vector<float>>
class Quantized : public QuantizedBase {
 public:
  /// An empty tensor, for `quantize_into`.
  Quantized()
    requires StaticFormat<F>
      : QuantizedBase(F::spec) {}
  explicit Quantized(const FormatSpec& format = {})
    requires(!StaticFormat<F>)
      : QuantizedBase(format) {}

  /// A tensor of zeros, whose arrays can be filled with bytes that were stored earlier.
  Quantized(const FormatSpec& format, const Shape& shape, int axis = -1,
            Order order = Order::RowMajor)
      : QuantizedBase(format) {
    detail::check_matches<F>(format);
    reset({format, shape, order, axis});
    for (const auto array : {codes(), scale_bytes(), zero_points()}) {
      std::fill(array.begin(), array.end(), std::uint8_t{0});
    }
  }

  /// One for each pack, in the format's own type.
  [[nodiscard]] auto scales() const noexcept
    requires StaticFormat<F>
  {
    return std::span(reinterpret_cast<const typename F::Scale*>(scale_bytes().data()),
                     pack_count());
  }
};

namespace detail {

/// What the quantizers may do to a tensor.
struct Storage {
  static Packed<std::uint8_t> reset(QuantizedBase& q, const TensorDescription& next) {
    q.reset(next);
    return writable(q);
  }

  static void assign(QuantizedBase& q, const QuantizedBase& other) { q = other; }

  static void clear(QuantizedBase& q) {
    q.clear();
    q.reset(q.description());
  }

  static Packed<std::uint8_t> writable(QuantizedBase& q) {
    return {q.format(), q.layout(), q.codes().data(), q.scale_bytes().data(),
            q.zero_points().data()};
  }

  static Packed<const std::uint8_t> of(const QuantizedBase& q) {
    return {q.format(), q.layout(), q.codes().data(), q.scale_bytes().data(),
            q.zero_points().data()};
  }
};

}  // namespace detail

}  // namespace uniquant
