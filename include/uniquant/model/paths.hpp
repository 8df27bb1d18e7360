#pragma once

// From options to the path of an output.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "uniquant/adapters/folder.hpp"

namespace uniquant::detail {

/// Only known suffixes go, so that `net.v1` and `net.v2` stay apart.
inline std::string without_suffix(const std::string& name, std::span<const Adapter> adapters) {
  std::size_t longest = 0;
  for (const Adapter& adapter : adapters) {
    for (const std::string_view suffix :
         {std::string_view(".uniq"), adapter.suffix, adapter.other_suffix,
          adapter.source_suffixes[0], adapter.source_suffixes[1]}) {
      if (name.size() > suffix.size() && has_suffix(name, suffix)) {
        longest = std::max(longest, suffix.size());
      }
    }
  }
  if (longest != 0) return name.substr(0, name.size() - longest);
  return is_checkpoint_data_suffix(fs::path(name).extension().string())
             ? fs::path(name).stem().string()
             : name;
}

/// A path whose last part is its name: not "net/" or ".".
inline fs::path with_own_name(fs::path path) {
  if (!path.has_filename()) path = path.parent_path();
  return path.filename() == "." || path.filename() == ".." ? fs::canonical(path) : path;
}

struct OutputName {
  fs::path exact;
  fs::path directory;
  std::string name;
};

/// `tag` is added to a name that is taken from the input. An empty suffix stands for a folder.
inline fs::path output_path(const fs::path& input, OutputName output, std::string_view tag,
                            std::string_view suffix, std::span<const Adapter> adapters) {
  if (!output.exact.empty()) {
    if (!output.directory.empty() || !output.name.empty()) {
      throw OptionError("give either an output path, or a directory and a name");
    }
    if (output.exact.filename() == "." && output.exact.has_parent_path()) {
      output.exact.remove_filename();
    }
    if (suffix.empty()) return with_own_name(output.exact);
    if (output.exact.has_filename() && !fs::is_directory(output.exact)) return output.exact;
    output.directory = output.exact;
  }
  const fs::path source = with_own_name(input);
  if (output.name.empty()) {
    output.name = text(without_suffix(source.filename().string(), adapters), tag, suffix);
  } else if (!has_suffix(output.name, suffix)) {
    output.name += suffix;
  }
  return with_own_name((output.directory.empty() ? source.parent_path() : output.directory) /
                       output.name);
}

/// Keeps the standard library's file errors in the `Error` family.
template <std::invocable Action>
auto with_file_errors(const Action& action) {
  try {
    return action();
  } catch (const fs::filesystem_error& error) {
    throw file_error(error.path1(), error.code().message());
  }
}

}  // namespace uniquant::detail
