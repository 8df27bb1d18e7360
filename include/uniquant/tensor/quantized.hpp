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
#include "uniquant/tensor/shape.hpp"

namespace uniquant {

namespace detail {

struct Storage;

/// One element as a float; a double past float's range becomes infinite.
inline float read_element(ScalarType type, const std::uint8_t* address) noexcept {
  std::uint64_t bits = 0;
  std::memcpy(&bits, address, size_of(type));
  return type == ScalarType::Float64 ? static_cast<float>(std::bit_cast<double>(bits))
                                     : scalar::from_bits(type, static_cast<std::uint32_t>(bits));
}

}  // namespace detail

/// The codes, scales and zero points of a tensor in any format. See docs/formats.md for the bytes.
class QuantizedBase {
 public:
  [[nodiscard]] const FormatSpec& format() const noexcept { return about_.format; }
  [[nodiscard]] const Shape& shape() const noexcept { return about_.shape; }
  [[nodiscard]] Order order() const noexcept { return about_.order; }
  /// The axis of the packs, as it was given.
  [[nodiscard]] int axis() const noexcept { return about_.axis; }
  [[nodiscard]] const Layout& layout() const noexcept { return about_.layout; }
  [[nodiscard]] std::size_t size() const noexcept { return layout().size(); }
  [[nodiscard]] std::size_t pack_count() const noexcept { return layout().pack_count(); }

  /// The three arrays together.
  [[nodiscard]] std::size_t size_bytes() const noexcept {
    return codes_.size() + scales_.size() + zero_points_.size();
  }

  [[nodiscard]] double bits_per_value() const noexcept {
    return size() == 0 ? 0 : 8 * static_cast<double>(size_bytes()) / static_cast<double>(size());
  }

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
  explicit QuantizedBase(const FormatSpec& format) { about_.format = format; }
  QuantizedBase(const QuantizedBase&) = default;
  QuantizedBase(QuantizedBase&& other) noexcept : QuantizedBase(other.format()) { swap(other); }
  QuantizedBase& operator=(const QuantizedBase& other) { return *this = QuantizedBase(other); }
  QuantizedBase& operator=(QuantizedBase&& other) noexcept {
    swap(other);
    return *this;
  }
  ~QuantizedBase() = default;

  /// Makes room for a tensor, reusing the storage. The arrays are left unset.
  void reset(const FormatSpec& format, const Shape& shape, Order order, int axis) {
    validate(format);
    const Layout layout =
        detail::layout_of(shape, order, axis, static_cast<std::size_t>(format.pack_size));
    const ArraySizes sizes(format, layout);
    about_.layout.axis = 0;  // so that a failed allocation leaves nothing to read
    codes_.reset(sizes.codes);
    scales_.reset(sizes.scales);
    zero_points_.reset(sizes.zero_points);
    about_ = {format, shape, order, axis, layout};
  }

 private:
  friend struct detail::Storage;

  struct About {
    FormatSpec format;
    Shape shape{0U};
    Order order = Order::RowMajor;
    int axis = -1;
    Layout layout;
  };

  static std::size_t checked(std::size_t index, std::size_t count) {
    if (index < count) return index;
    throw OptionError("index ", index, " is not below ", count);
  }

  void swap(QuantizedBase& other) noexcept {
    std::swap(about_, other.about_);
    std::swap(codes_, other.codes_);
    std::swap(scales_, other.scales_);
    std::swap(zero_points_, other.zero_points_);
  }

  About about_;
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
    reset(format, shape, order, axis);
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
  static Packed<std::uint8_t> reset(QuantizedBase& q, const FormatSpec& format, const Shape& shape,
                                    Order order, int axis) {
    q.reset(format, shape, order, axis);
    return {format, q.layout(), q.codes().data(), q.scale_bytes().data(), q.zero_points().data()};
  }

  static void clear(QuantizedBase& q) {
    q.reset(q.format(), emptied(q.shape()), q.order(), q.axis());
  }

  static Packed<const std::uint8_t> of(const QuantizedBase& q) {
    return {q.format(), q.layout(), q.codes().data(), q.scale_bytes().data(),
            q.zero_points().data()};
  }
};

}  // namespace detail

}  // namespace uniquant
