#pragma once

/// The .uniq files of Uni-Quant 0.2, which this library replaces. They are only read.

#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/adapters/uni_quant/network.hpp"
#include "uniquant/adapters/uni_quant/trees.hpp"

namespace uniquant::detail::uni_quant {

inline constexpr std::string_view network_format = "uni-quant-keras";
inline constexpr std::string_view trees_format = "uni-quant-xgboost";

/// Its numbers are strings.
inline std::size_t read_setting(Json json) {
  const std::string digits = json.is_string() ? json.string() : text(json.count());
  std::uint32_t number = 0;
  const char* const end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, number).ptr != end || number == 0) {
    throw Malformed(quote(json.key()), " is not a count");
  }
  return number;
}

inline Region migrate_members(ZipReader& zip, const std::vector<ZipMember>& members) {
  const auto read_json = [&](const char* name) {
    const ZipMember* const member = find_member(members, name);
    if (member == nullptr || member->size > max_json_size) {
      throw Malformed(name, " is missing, or is over 256 MiB");
    }
    return zip.extract(*member);
  };
  const JsonDocument document(read_json(manifest_member));
  const Json settings(document);
  const std::size_t bits = read_setting(settings["quant_size"]);
  const std::size_t pack_size = read_setting(settings["pack_size"]);
  if ((bits != 4 && bits != 8) || pack_size % 2 != 0) {
    throw Malformed("it has ", bits, " bits in packs of ", pack_size,
                    ", which that tool never wrote");
  }
  const ZipMember& values = *find_member(members, "quant.bin");
  zip.extract(values, [](ByteSpan) {});  // for its checksum
  const std::string source = settings["source"].exists() ? settings["source"].string() : "tf";
  if (source == "xgb") {
    return TreeMigrator(zip.region_of(values), static_cast<int>(bits)).migrate(trees_format);
  }
  if (source != "tf") throw Malformed("it has the source ", quote(source));
  return NetworkMigrator(zip.region_of(values), static_cast<int>(bits), pack_size)
      .migrate(read_json("model.json"), network_format);
}

inline std::optional<Region> migrate(const Region& file) {
  if (!is_zip(file)) return std::nullopt;
  ZipReader zip(file);
  const std::vector<ZipMember> members = zip.list();
  if (find_member(members, "quant.bin") == nullptr ||
      find_member(members, payload_member) != nullptr) {
    return std::nullopt;
  }
  try {
    return migrate_members(zip, members);
  } catch (const Malformed& error) {
    throw file_error(file.file->path(),
                     "this file of Uni-Quant 0.2 cannot be read: ", error.what());
  }
}

}  // namespace uniquant::detail::uni_quant

namespace uniquant::adapters {

inline constexpr auto uni_quant = std::to_array<detail::Adapter>({
    {detail::uni_quant::network_format, ".keras", nullptr, nullptr, detail::keras::write_zip,
     detail::uni_quant::migrate},
    {detail::uni_quant::trees_format, ".json", nullptr, nullptr, detail::uni_quant::write_trees},
});

}  // namespace uniquant::adapters
