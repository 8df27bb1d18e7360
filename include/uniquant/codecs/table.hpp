#pragma once

#include <array>
#include <memory>
#include <string>

#include "uniquant/codecs/cast.hpp"
#include "uniquant/codecs/exact.hpp"
#include "uniquant/codecs/packs.hpp"

namespace uniquant::detail {

/// The codec that a manifest names for a tensor.
inline std::shared_ptr<const Codec> read_codec(Json parameters, const TensorInfo& tensor) {
  constexpr std::array codecs{
      std::pair{ExactCodec::id, &ExactCodec::read},
      std::pair{CastCodec::id, &CastCodec::read},
      std::pair{PackCodec::id, &PackCodec::read},
  };
  const std::string name = parameters["name"].string();
  for (const auto& [id, read] : codecs) {
    if (id == name) return read(parameters, tensor);
  }
  throw TooNew("the tensor ", quote(tensor.name), " has the codec ", quote(name));
}

}  // namespace uniquant::detail
