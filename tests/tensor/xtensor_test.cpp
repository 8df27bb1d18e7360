#include "uniquant/xtensor.hpp"

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xtensor.hpp>
#include <xtensor/xview.hpp>
#endif

#include "support/values.hpp"

using Q4 = uq::Format<4, 32>;

TEST_CASE("xtensor containers, views and expressions") {
  const auto values = test::normal(std::size_t{4} * 50 * 70);
  const xt::xtensor<float, 3> tensor = xt::adapt(values, std::array<std::size_t, 3>{4, 50, 70});
  const auto q = uq::quantize<Q4>(tensor);
  CHECK(q == uq::quantize<Q4>(uq::reshaped(values, {4, 50, 70})));
  const xt::xarray<float> decoded = uq::dequantize(q);

  const xt::xarray<float, xt::layout_type::column_major> columns = tensor;
  CHECK(uq::quantize<Q4>(columns).layout() == uq::Layout{1, 70, 200, 32});
  CHECK((uq::dequantize(uq::quantize<Q4>(columns)) == decoded));
  CHECK((uq::dequantize(uq::quantize<Q4>(xt::view(tensor, 2))) == xt::view(decoded, 2)));
  CHECK((uq::dequantize(uq::quantize<Q4>(tensor * 2.0F)) == decoded * 2.0F));

  const auto gapped = uq::quantize<Q4>(xt::view(tensor, xt::all(), 7));
  xt::xtensor<double, 3> target = xt::zeros<double>({4, 2, 70});
  uq::dequantize_into(gapped, xt::view(target, xt::all(), 1));
  CHECK((xt::view(target, xt::all(), 1) == xt::view(decoded, xt::all(), 7)));
  CHECK(xt::all(xt::equal(xt::view(target, xt::all(), 0), 0.0)));
  CHECK_ERROR(uq::OptionError, uq::dequantize_into(q, target), "[4, 50, 70], not [4, 2, 70]");
}
