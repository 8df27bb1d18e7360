#pragma once

// Files that users take for models that we read, and what to do with them instead.

#include <string>
#include <string_view>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

inline constexpr std::string_view lfs_advice = "is a Git LFS pointer; run git lfs pull";
inline constexpr std::string_view pickle_advice =
    "is a pickle, which is never opened because that can run code; load it in its framework, and "
    "save it as safetensors (safetensors.torch.save_model) or in that framework's own format; for "
    "XGBoost: pickle.load(open(path, 'rb')).save_model('model.ubj')";

inline bool is_lfs_pointer(const Region& file) {
  return file.size < 1024 && file.peek(1024).find("version https://git-lfs") <= 3;  // after a BOM
}

/// Of XGBoost 1.0 and earlier, which starts with the base score, two counts and reserved zeros.
/// The objective's name follows, after its length.
inline bool is_unmarked_xgboost(std::string_view start) {
  constexpr std::size_t header = 136;
  if (start.size() < header + 32) return false;
  const auto length = number_in<std::uint64_t>(start.substr(header));
  return length < 64 &&
         start.substr(std::min(header + 16 + length, start.size())).starts_with("gb");
}

inline std::string_view advice_for_xgboost(const Region& file) {
  const std::string start = file.peek(256);
  if (start.starts_with("binf") || start.starts_with("CONFIG-offset:") ||
      is_unmarked_xgboost(start)) {
    return "is in XGBoost's legacy binary format; with xgboost 1.6 to 3.0, run "
           "xgboost.Booster(model_file=path).save_model('model.ubj')";
  }
  if (start.find("\"nodeid") != std::string::npos || start.find("booster[0]:") <= 3) {
    return "is the output of XGBoost's dump_model(), which lacks the objective and the base score; "
           "run booster.save_model('model.ubj') instead";
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    return "is text in UTF-16; if it is a model's JSON, save it as UTF-8";
  }
  return {};
}

/// Empty unless its first bytes tell what a file is.
inline std::string_view advice_for_foreign(const Region& file) {
  if (file.size == 0) return "is empty";
  if (is_lfs_pointer(file)) return lfs_advice;
  std::string start = file.peek(8);
  start.resize(8);
  if (start.starts_with("GGUF")) {
    return "is a GGUF file; quantize the safetensors that it was made from, or use llama-quantize";
  }
  if (start.ends_with("TFL3")) {
    return "is a TFLite model; quantize the SavedModel or Keras model that it was made from";
  }
  if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) return pickle_advice;
  if (start.starts_with("\x1f\x8b") ||
      (start[0] == '\x78' &&
       std::string_view("\x01\x5e\x9c\xda").find(start[1]) != std::string_view::npos)) {
    return "is compressed; unpack it or, if joblib wrote it, load it and save it in its "
           "framework's "
           "own format; for XGBoost: joblib.load(path).save_model('model.ubj')";
  }
  // An ONNX model opens with its IR version, and goes on with one of its next seven fields.
  if (start[0] == '\x08' && start[1] >= 3 &&
      std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(start[2]) != std::string_view::npos) {
    return "is an ONNX model; quantize the model that it was exported from, or use "
           "onnxruntime.quantization";
  }
  return advice_for_xgboost(file);
}

}  // namespace uniquant::detail
