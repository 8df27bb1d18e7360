#pragma once

#include <array>
#include <memory>
#include <string>

#include "uniquant/codecs/cast.hpp"
#include "uniquant/codecs/exact.hpp"
#include "uniquant/codecs/floats.hpp"
#include "uniquant/codecs/packs.hpp"
#include "uniquant/codecs/palette.hpp"
#include "uniquant/codecs/trees.hpp"
#include "uniquant/codecs/trellis.hpp"

namespace uniquant::detail {

/// The codec that a manifest names for a tensor.
inline std::shared_ptr<const Codec> read_codec(Json parameters, const TensorInfo& tensor,
                                               ByteSpan tables) {
  constexpr std::array codecs{
      std::pair{ExactCodec::id, &ExactCodec::read},
      std::pair{CastCodec::id, &CastCodec::read},
      std::pair{PackCodec::id, &PackCodec::read},
      std::pair{TreeCodec::id, &TreeCodec::read},
      std::pair{TrellisCodec::id, &TrellisCodec::read},
      std::pair{PaletteCodec::id, &PaletteCodec::read},
      std::pair{FloatsCodec::id, &FloatsCodec::read},
  };
  const std::string name = parameters["name"].string();
  for (const auto& [id, read] : codecs) {
    if (id == name) return read(parameters, tensor, tables);
  }
  throw TooNew("the tensor ", quote(tensor.name), " has the codec ", quote(name));
}

}  // namespace uniquant::detail
