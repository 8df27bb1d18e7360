#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cuda/layouts.hpp"
#include "uniquant/cuda/async.cuh"

namespace test {

namespace gpu = uq::detail::gpu;

/// Bytes at an offset into an allocation that ends where they do, so that a memory checker sees any
/// access past them. Those before them must stay as they are.
class DeviceBytes {
 public:
  explicit DeviceBytes(std::size_t size, std::size_t offset = 0) : size_(size), offset_(offset) {
    buffer_.reserve(offset + size);
    if (offset + size != 0) gpu::fill(buffer_.data(), junk, offset + size, nullptr);
    gpu::await(nullptr);
  }

  template <class T>
  explicit DeviceBytes(const std::vector<T>& values, std::size_t offset = 0)
      : DeviceBytes(values.size() * sizeof(T), offset) {
    write(values.data(), size_);
  }

  template <class T = std::uint8_t>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(buffer_.data() + offset_);
  }

  void write(const void* from, std::size_t size, std::size_t offset = 0) const {
    gpu::copy(data() + offset, from, size, nullptr);
    gpu::await(nullptr);
  }

  template <class T = std::uint8_t>
  [[nodiscard]] std::vector<T> read() const {
    REQUIRE(read_part<std::uint8_t>(buffer_.data(), offset_) == Bytes(offset_, junk));
    return read_part<T>(data<T>(), size_ / sizeof(T));
  }

  template <class T>
  static std::vector<T> read_part(const T* from, std::size_t count) {
    std::vector<T> values(count);
    gpu::copy(values.data(), from, count * sizeof(T), nullptr);
    gpu::await(nullptr);
    return values;
  }

 private:
  static constexpr std::uint8_t junk = 0xa5;

  gpu::DeviceBuffer buffer_;
  std::size_t size_;
  std::size_t offset_;
};

/// All that the asynchronous calls need for a tensor. Each array starts `skew` elements off.
template <class F, class T>
struct DeviceTensor {
  DeviceTensor(const uq::FormatSpec& format, const uq::Layout& layout, std::size_t skew = 0)
      : values(layout.size() * sizeof(T), skew * sizeof(T)),
        codes(uq::ArraySizes(format, layout).codes, skew),
        scales(uq::ArraySizes(format, layout).scales, skew * size_of(format.scale_type)),
        zero_points(uq::ArraySizes(format, layout).zero_points, skew),
        scratch_size(uq::cuda::scratch_size(values.data<T>(), layout)),
        view{layout, codes.data(), scales.data(), zero_points.data()} {
    if constexpr (!uq::StaticFormat<F>) view.format = format;
  }

  void quantize(cudaStream_t stream = nullptr) const {
    uq::cuda::quantize_async(
        values.data<T>(), view,
        {stream, status.data<uq::cuda::Status>(), scratch.data(), scratch_size});
  }

  void dequantize(bool literal = false, bool balanced = true, cudaStream_t stream = nullptr) const {
    uq::cuda::dequantize_async(view, values.data<T>(),
                               {stream, status.data<uq::cuda::Status>(), literal, balanced});
  }

  [[nodiscard]] uq::cuda::Status read_status() const { return status.read<uq::cuda::Status>()[0]; }

  DeviceBytes values;
  DeviceBytes codes;
  DeviceBytes scales;
  DeviceBytes zero_points;
  std::size_t scratch_size;
  DeviceBytes scratch{scratch_size};
  DeviceBytes status{sizeof(uq::cuda::Status)};
  uq::cuda::MutableQuantizedView<F> view;
};

/// Checks both directions against the scalar definition.
template <class F, class T>
void check_on_gpu(const Case& sample, std::size_t skew) {
  const std::string description = sample.description();
  INFO(description, ", skew ", skew);
  const Arrays wanted = sample.expected();
  const DeviceTensor<F, T> tensor(sample.format, sample.layout, skew);
  tensor.values.write(sample.source().data, wanted.decoded.size());
  tensor.quantize();
  REQUIRE(tensor.read_status().ok());
  REQUIRE((tensor.scales.read() == wanted.scales));
  REQUIRE((tensor.zero_points.read() == wanted.zero_points));
  REQUIRE((tensor.codes.read() == wanted.codes));
  gpu::fill(tensor.values.data(), 0xff, wanted.decoded.size(), nullptr);
  tensor.dequantize(sample.literal, sample.balanced);
  REQUIRE(tensor.read_status().ok());
  REQUIRE((tensor.values.read() == wanted.decoded));
}

/// In the format `F`, or in random formats.
template <class F, class T>
void check_random_cases(unsigned count) {
  for (unsigned seed = 0; seed < count; ++seed) {
    Generator generator(seed + 10'000 * unsigned(uq::scalar_type_of<T>));
    uq::FormatSpec format = generator.format();
    format.pack_size = gpu_pack_size(generator);
    format = format_like<F>(format);
    const uq::Layout layout = gpu_layout(generator, static_cast<std::size_t>(format.pack_size));
    // Huge scales decode on a path of their own, which half of the cases stay off.
    const Case sample(generator, format, layout, uq::scalar_type_of<T>, seed % 2 == 0 ? 127 : 254);
    check_on_gpu<F, T>(sample, generator.pick<std::size_t>({0, 0, 0, 0, 1, 2, 4}));
  }
}

}  // namespace test
