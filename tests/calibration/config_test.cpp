#include "uniquant/config.hpp"

#include "support/values.hpp"

using uq::CalibrationMethod;
using uq::QuantizationConfig;
using uq::QuantizationGranularity;
using uq::QuantizationType;
using enum uq::QuantizationPrecision;

static_assert(uq::QuantizationPrecision{} == FP32 && FP16 < INT8);
static_assert(size_reduction_factor(Mixed) == 2.5F && speedup_factor(FP16) == 1.5F &&
              accuracy_loss(INT8) == 0.5F);
static_assert(is_gpu_suitable(Mixed) && !is_gpu_suitable(INT8) && !is_cpu_suitable(FP16) &&
              is_cpu_suitable(FP32));

TEST_CASE("builders return copies, and JSON gives them back") {
  const QuantizationConfig plain(QuantizationType::Int4);
  const auto config =
      plain.with_granularity(QuantizationGranularity::PerGroup{64})
          .with_scheme(uq::QuantizationScheme::Symmetric)
          .with_calibration(CalibrationMethod::Percentile(0.01F, 99.99F))
          .skip_layer("a \"b\"\n")
          .force_fp32_layer("output")
          .with_override({"c*", QuantizationType::Fp16, QuantizationGranularity::PerTensor,
                          CalibrationMethod::MovingAverage(0.9F)});
  CHECK(plain.skip_layers.empty());
  CHECK(config != plain);
  CHECK(uq::config_from_json(uq::to_json(config)) == config);
  CHECK(uq::detail::text(config).find(R"("upper": 99.99)") != std::string::npos);
}

TEST_CASE("serde's form, in any letter case, changes only what it names") {
  const QuantizationConfig defaults;
  CHECK((defaults.qtype == QuantizationType::Int8 &&
         defaults.granularity == QuantizationGranularity::PerChannel &&
         defaults.scheme == uq::Scheme::Asymmetric &&
         defaults.calibration == CalibrationMethod::MinMax));
  CHECK(uq::config_from_json("\xef\xbb\xbf{\r\n}") == defaults);
  CHECK(
      uq::config_from_json(
          R"({"QType": "int4", "granularity": {"pergroup": {"GROUP_SIZE": 64.0}}, "calibration": "MSE"})") ==
      QuantizationConfig(QuantizationType::Int4)
          .with_granularity(QuantizationGranularity::PerGroup(64))
          .with_calibration(CalibrationMethod::Mse));
}

TEST_CASE("an error names the key or the value") {
  for (const auto& [text, part] : std::vector<std::pair<std::string, std::string>>{
           {R"({"qtpye": 1})", "unknown key 'qtpye'"},
           {R"({"qtype": "Int9"})", "unknown qtype 'Int9'"},
           {R"({"qtype": "Int4", "QTYPE": "Int8"})", "twice"},
           {R"({"granularity": "PerGroup"})", "group_size"},
           {R"({"granularity": {"PerGroup": {"group_size": -2}}})",
            "group_size must be a positive even number, not -2"},
           {R"({"calibration": {"Percentile": {"lower": 1}}})", "'upper' is missing"},
           {R"({"calibration": {"Percentile": {"lower": 60, "upper": 40}}})", "not 60 and 40"},
           {R"({"calibration": {"MovingAverage": {"momentum": NaN}}})", "momentum"},
           {R"({"skip_layers": "a"})", "'skip_layers' is missing or is not a list"},
           {R"({"quantize_biases": 1})", "'quantize_biases'"},
           {"[]", "not a JSON object"},
           {"{", "not valid JSON"}}) {
    const std::string& json = text;
    CHECK_ERROR(uq::OptionError, uq::config_from_json(json), part);
  }
}

TEST_CASE("precisions are printed and parsed") {
  for (const auto precision : {FP32, FP16, INT8, Mixed}) {
    CHECK(uq::parse_precision(uq::detail::text(precision)) == precision);
    CHECK(uq::precision_from_json(uq::to_json(precision)) == precision);
  }
  CHECK(uq::parse_precision("int8") == INT8);
  CHECK_ERROR(uq::OptionError, uq::parse_precision("FP8"), "FP32, FP16, INT8, Mixed");
}

TEST_CASE("a name in another encoding is refused, and not changed") {
  for (const char* json :
       {"{\"skip_layers\": [\"t\xeate\"]}", R"({"overrides": [{"layer": "\udc00"}]})"}) {
    CHECK_ERROR(uq::OptionError, uq::config_from_json(json), "not UTF-8");
  }
}
