#pragma once

// Uni-Quant's XGBoost models: a pickle of the model's JSON, in which each tree's `base_weights` are
// integers with a `base_scale`. They become two files: those weights as floats, and the JSON with a
// zero byte in the place of each.

#include <array>
#include <charconv>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "uniquant/adapters/uni_quant/migration.hpp"
#include "uniquant/io/pickle.hpp"

namespace uniquant::detail::uni_quant {

/// Of the JSON. A pickle's references can repeat a value any number of times.
inline constexpr std::uint64_t max_trees_size = std::uint64_t{2} << 30;
inline constexpr std::uint64_t most_json_per_byte = 64;

/// As Python writes it. XGBoost tells floats from integers by their spelling.
inline std::string json_float(double number) {
  std::array<char, 32> digits{};
  const std::string written(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  if (written.ends_with("nan")) return "NaN";
  if (written.ends_with("inf")) return written[0] == '-' ? "-Infinity" : "Infinity";
  return written.find_first_of(".e") == std::string::npos ? written + ".0" : written;
}

/// Throws Malformed.
class TreeMigrator {
 public:
  TreeMigrator(const Region& pickle, int bits)
      : pickle_(pickle),
        bits_(bits),
        limit_(std::min(max_trees_size, most_json_per_byte * pickle.size)) {}

  Region migrate(std::string_view format) {
    const auto* const root = std::get_if<Pickle::Dict*>(&pickle_.root());
    if (root == nullptr || find(**root, "learner") == nullptr) {
      throw Malformed("it holds no XGBoost model");
    }
    write(pickle_.root(), 0);
    migration_.model.files = {{"weights", values_size_, [](const ByteSink&) {}},
                              SourceFile::of("model.json", std::move(json_))};
    migration_.chunk = [&](std::size_t tensor, const Codec&, Run) {
      return std::move(chunks_[tensor]);
    };
    return migration_.write(format);
  }

 private:
  static const Pickle::Value* find(const Pickle::Dict& dict, std::string_view key) {
    for (std::size_t i = 0; i < dict.items.size(); i += 2) {
      const auto* const own = std::get_if<Pickle::Text>(&dict.items[i]);
      if (own != nullptr && *own->text == key) return &dict.items[i + 1];
    }
    return nullptr;
  }

  void write(const Pickle::Value& value, std::size_t depth) {
    if (depth > max_json_depth) throw Malformed("it is nested more than ", max_json_depth, " deep");

    if (const auto* list = std::get_if<Pickle::List*>(&value)) {
      json_ += '[';
      for (const Pickle::Value& item : (*list)->items) {
        write(item, depth + 1);
        json_ += ',';
      }
      close(']');
    } else if (const auto* dict = std::get_if<Pickle::Dict*>(&value)) {
      write_object(**dict, depth);
    } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      json_ += std::to_string(*integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
      json_ += json_float(*real);
    } else if (const auto* string = std::get_if<Pickle::Text>(&value)) {
      write_string(*string->text);
    } else if (const auto* flag = std::get_if<bool>(&value)) {
      json_ += *flag ? "true" : "false";
    } else if (std::holds_alternative<std::monostate>(value)) {
      json_ += "null";
    } else {
      throw Malformed("it is not plain data");
    }
  }

  /// In UTF-8: XGBoost does not decode \u escapes.
  void write_string(const std::string& string) {
    rapidjson::StringBuffer quoted;
    rapidjson::Writer<rapidjson::StringBuffer>(quoted).String(
        string.data(), static_cast<rapidjson::SizeType>(string.size()));
    json_.append(quoted.GetString(), quoted.GetSize());
    check_size();
  }

  void check_size() const {
    if (json_.size() > limit_) throw Malformed("it unpacks to over 2 GiB, or 64 times its size");
  }

  void close(char bracket) {
    check_size();
    if (json_.back() == ',') json_.pop_back();
    json_ += bracket;
  }

  void write_object(const Pickle::Dict& dict, std::size_t depth) {
    const Pickle::Value* const base_scale = find(dict, "base_scale");
    const Pickle::Value* const leaf_scale = find(dict, "leaf_scale");
    json_ += '{';
    for (std::size_t i = 0; i < dict.items.size(); i += 2) {
      const auto* const key = std::get_if<Pickle::Text>(&dict.items[i]);
      const Pickle::Value& value = dict.items[i + 1];
      if (key == nullptr) throw Malformed("a key is not text");
      if (&value == base_scale || &value == leaf_scale) continue;
      write_string(*key->text);
      json_ += ':';
      if (*key->text == "base_weights" && base_scale != nullptr) {
        add_weights(*key->text, value, *base_scale);
      } else if (*key->text == "leaf_values" && leaf_scale != nullptr) {
        add_weights(*key->text, value, *leaf_scale);
      } else {
        write(value, depth + 1);
      }
      json_ += ',';
    }
    close('}');
    if (base_scale != nullptr) ++trees_;
  }

  /// One pack. The levels of a tree of zeros are floats.
  void add_weights(const std::string& key, const Pickle::Value& value, const Pickle::Value& scale) {
    const auto* const list = std::get_if<Pickle::List*>(&value);
    if (list == nullptr || (*list)->items.empty() || !std::holds_alternative<double>(scale)) {
      throw Malformed("tree ", trees_, " has no list of ", key, ", or no scale");
    }
    ChunkBuilder chunk(bits_);
    chunk.add_scale(static_cast<float>(std::get<double>(scale)));
    json_ += '[';
    for (const Pickle::Value& item : (*list)->items) {
      const auto* const level = std::get_if<std::int64_t>(&item);
      const auto* const zero = std::get_if<double>(&item);
      const int most = 1 << (bits_ - 1);
      if (level != nullptr ? *level < -most || *level >= most : zero == nullptr || *zero != 0) {
        throw Malformed("tree ", trees_, " has ", key, " that are not levels of ", bits_, " bits");
      }
      chunk.add_level(level == nullptr ? 0 : static_cast<int>(*level));
      json_ += {'\0', ','};
    }
    close(']');
    const std::size_t count = (*list)->items.size();
    const std::string layer = text("trees/", trees_);
    const TensorInfo info{layer + '/' + key, layer, key, Role::Unknown, "float32", 4, {count}, {}};
    migration_.model.tensors.push_back({info, {}, {0, values_size_}});
    migration_.codecs.push_back(codec_for(info, bits_, count + count % 2));
    chunks_.push_back(chunk.bytes());
    values_size_ += info.size_bytes();
  }

  Pickle pickle_;
  int bits_;
  std::uint64_t limit_;
  std::string json_;
  std::size_t trees_ = 0;
  std::uint64_t values_size_ = 0;
  std::vector<std::string> chunks_;
  Migration migration_;
};

inline void write_trees(const RestoredFiles& files, Output& output) {
  if (files.names.size() != 2) throw Malformed("its files do not fit its format");
  const std::string values = files.read(0, 2 * max_trees_size);
  std::string_view left = values;
  output.write_file([&](const ByteSink& sink) {
    files.write(1, [&](ByteSpan bytes) {
      std::string filled;
      for (const char c : text_of(bytes)) {
        if (c != '\0') {
          filled += c;
          continue;
        }
        if (left.size() < sizeof(float)) throw Malformed("its trees lack weights");
        filled += json_float(number_in<float>(left));
        left.remove_prefix(sizeof(float));
      }
      sink(bytes_of(filled));
    });
  });
}

}  // namespace uniquant::detail::uni_quant
