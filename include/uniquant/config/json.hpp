#pragma once

// Configurations as JSON, in the form that Rust's serde gives such fields.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "uniquant/config/precision.hpp"
#include "uniquant/config/quantization_config.hpp"
#include "uniquant/io/json_reader.hpp"
#include "uniquant/io/json_writer.hpp"

namespace uniquant::detail {

/// The position of a name among some, in any letter case.
inline std::size_t index_among(const std::vector<std::string_view>& names, std::string_view name,
                               std::string_view what) {
  std::string all;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (lower_case(names[i]) == lower_case(name)) return i;
    all += text(i == 0 ? "" : ", ", names[i]);
  }
  throw Malformed("unknown ", what, " ", quote(name), "; use one of ", all);
}

template <class Enum>
Enum enumerator_named(std::string_view name, Enum last, std::string_view what) {
  std::vector<std::string_view> names;
  for (int i = 0; i <= static_cast<int>(last); ++i) names.push_back(name_of(static_cast<Enum>(i)));
  return static_cast<Enum>(index_among(names, name, what));
}

/// An object's members under these keys, in their order. Those that it lacks do not exist.
inline std::vector<Json> fields_of(Json object, const std::vector<std::string_view>& keys) {
  std::vector<Json> fields;
  fields.reserve(keys.size());
  for (const std::string_view key : keys) fields.push_back(Json()[key]);
  std::set<std::size_t> seen;
  for (const Json member : object.members()) {
    const std::size_t index = index_among(keys, member.key(), "key");
    if (!seen.insert(index).second) {
      throw Malformed("the key ", quote(member.key()), " is there twice");
    }
    fields[index] = member;
  }
  return fields;
}

/// A case of an enumeration, as "Name" or as {"Name": {fields}}.
template <class Kind>
std::pair<Kind, Json> read_case(Json json, Kind last) {
  if (json.is_string()) {
    return {enumerator_named(json.string(), last, json.key()), Json()[json.key()]};
  }
  if (!json.is_object() || json.members().size() != 1) {
    throw Malformed(quote(json.key()), " must be a name, or an object with one key");
  }
  const Json content = json.members().front();
  return {enumerator_named(content.key(), last, json.key()), content};
}

inline std::vector<Json> case_fields(std::string_view name, Json content,
                                     const std::vector<std::string_view>& keys) {
  if (!content.is_object()) {
    throw Malformed(name, " needs values, as in {\"", name, "\": {\"", keys[0], "\": ...}}");
  }
  return fields_of(content, keys);
}

inline float read_float(Json json) {
  return static_cast<float>(std::clamp<double>(json.number(), -FLT_MAX, FLT_MAX));
}

inline QuantizationGranularity read_granularity(Json json) {
  using Granularity = QuantizationGranularity;
  const auto [kind, content] = read_case(json, Granularity::Kind::PerGroup);
  if (kind == Granularity::Kind::PerGroup) {
    const Json size = case_fields(name_of(kind), content, {"group_size"})[0];
    const double number = size.number();
    if (!(std::abs(number) < 0x1p63) || number != std::trunc(number)) {
      throw Malformed("group_size must be a whole number");
    }
    return Granularity::PerGroup(static_cast<std::int64_t>(number));
  }
  if (content.exists() && !content.members().empty()) {
    throw Malformed(name_of(kind), " takes no values");
  }
  return kind == Granularity::Kind::PerTensor ? Granularity::PerTensor : Granularity::PerChannel;
}

inline CalibrationMethod read_calibration(Json json) {
  using Method = CalibrationMethod;
  const auto [kind, content] = read_case(json, Method::Kind::Entropy);
  if (kind == Method::Kind::Percentile) {
    const std::vector<Json> ends = case_fields(name_of(kind), content, {"lower", "upper"});
    return Method::Percentile(read_float(ends[0]), read_float(ends[1]));
  }
  if (kind == Method::Kind::MovingAverage) {
    return Method::MovingAverage(read_float(case_fields(name_of(kind), content, {"momentum"})[0]));
  }
  if (content.exists() && !content.members().empty()) {
    throw Malformed(name_of(kind), " takes no values");
  }
  if (kind == Method::Kind::MinMax) return Method::MinMax;
  return kind == Method::Kind::Mse ? Method::Mse : Method::Entropy;
}

inline QuantizationType read_type(Json json) {
  return enumerator_named(json.string(), QuantizationType::Dynamic, "qtype");
}

inline std::string read_layer_name(Json json) {
  std::string name = json.string();
  if (valid_utf8(name) != name) {
    throw OptionError("the name ", quote(name), " is not UTF-8; save the file in that");
  }
  return name;
}

inline LayerOverride read_override(Json json) {
  const std::vector<Json> fields =
      fields_of(json, {"layer", "qtype", "granularity", "calibration"});
  LayerOverride change{read_layer_name(fields[0])};
  if (fields[1].exists()) change.qtype = read_type(fields[1]);
  if (fields[2].exists()) change.granularity = read_granularity(fields[2]);
  if (fields[3].exists()) change.calibration = read_calibration(fields[3]);
  return change;
}

/// Changes only what the object names.
inline QuantizationConfig read_config(Json json, QuantizationConfig config) {
  if (!json.is_object()) throw Malformed("it is not a JSON object");
  const std::vector<Json> fields =
      fields_of(json, {"qtype", "granularity", "scheme", "calibration", "quantize_weights",
                       "quantize_activations", "quantize_biases", "skip_layers",
                       "force_fp32_layers", "overrides"});
  auto field = fields.begin();
  const auto next = [&](auto& member, const auto& read) {
    if (field->exists()) member = read(*field);
    ++field;
  };
  const auto list_of = [](auto read) {
    return [read](Json list) {
      std::vector<decltype(read(list))> items;
      for (const Json item : list.items()) items.push_back(read(item));
      return items;
    };
  };
  const auto flag = [](Json value) { return value.flag(); };
  const auto names = list_of(read_layer_name);
  next(config.qtype, read_type);
  next(config.granularity, read_granularity);
  next(config.scheme,
       [](Json value) { return enumerator_named(value.string(), Scheme::Asymmetric, "scheme"); });
  next(config.calibration, read_calibration);
  next(config.quantize_weights, flag);
  next(config.quantize_activations, flag);
  next(config.quantize_biases, flag);
  next(config.skip_layers, names);
  next(config.force_fp32_layers, names);
  next(config.overrides, list_of(read_override));
  validate(config);
  return config;
}

inline void write_field(JsonWriter& json, const QuantizationGranularity& granularity) {
  json.key("granularity");
  if (granularity.kind != QuantizationGranularity::Kind::PerGroup) {
    return json.value(name_of(granularity.kind));
  }
  json.object([&] {
    json.key("PerGroup").object([&] { json.field("group_size", granularity.group_size); });
  });
}

inline void write_field(JsonWriter& json, const CalibrationMethod& method) {
  using enum CalibrationMethod::Kind;
  json.key("calibration");
  if (method.kind != Percentile && method.kind != MovingAverage) {
    return json.value(name_of(method.kind));
  }
  json.object([&] {
    json.key(method.kind == Percentile ? "Percentile" : "MovingAverage").object([&] {
      if (method.kind == MovingAverage) return json.field("momentum", method.momentum);
      json.field("lower", method.lower);
      json.field("upper", method.upper);
    });
  });
}

inline void write_config(JsonWriter& json, const QuantizationConfig& config) {
  json.object([&] {
    json.field("qtype", name_of(config.qtype));
    write_field(json, config.granularity);
    json.field("scheme", config.scheme == Scheme::Symmetric ? "Symmetric" : "Asymmetric");
    write_field(json, config.calibration);
    json.field("quantize_weights", config.quantize_weights);
    json.field("quantize_activations", config.quantize_activations);
    json.field("quantize_biases", config.quantize_biases);
    json.field("skip_layers", config.skip_layers);
    json.field("force_fp32_layers", config.force_fp32_layers);
    if (config.overrides.empty()) return;
    json.key("overrides").objects(config.overrides, [&](const LayerOverride& change) {
      json.field("layer", change.layer);
      if (change.qtype) json.field("qtype", name_of(*change.qtype));
      if (change.granularity) write_field(json, *change.granularity);
      if (change.calibration) write_field(json, *change.calibration);
    });
  });
}

}  // namespace uniquant::detail
