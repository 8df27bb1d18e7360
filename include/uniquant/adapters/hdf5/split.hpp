#pragma once

// Taking an HDF5 file apart into its tensors and a skeleton.
// The skeleton is a new file with the same groups, attributes and datasets. Unlike a copy with
// parts deleted, it has no dead space, and nothing of what was left out.

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/adapters/hdf5/skeleton.hpp"

namespace uniquant::detail::hdf5 {

/// Limits far above real models. Deflate shrinks by at most 1,032.
inline constexpr int max_depth = 256;
inline constexpr std::uint64_t max_expansion = 2000;

/// Sees each group before it is entered, the root first, with the path "". True leaves it out.
using GroupFilter = std::function<bool(const std::string& path, hid_t group)>;

class Splitter {
 public:
  /// `shown_as` names the file in messages.
  static Parts split(const Region& file, const fs::path& shown_as, const GroupFilter& leaves_out) {
    if (!has_signature(file)) throw file_error(shown_as, "is not an HDF5 file");
    const Access access;
    Splitter splitter(file, leaves_out);
    try {
      splitter.run();
    } catch (const Malformed& error) {
      const std::string where = splitter.path_.empty() ? "" : " at " + quote(splitter.path_);
      throw file_error(shown_as, "the HDF5 file is damaged or unusual", where, ": ", error.what());
    }
    return std::move(splitter.parts_);
  }

 private:
  Splitter(const Region& file, const GroupFilter& leaves_out)
      : file_(file), source_(file), leaves_out_(leaves_out) {}

  void run() {
    const Driver driver;
    const Id root(H5Gopen2(driver.open(source_), "/", H5P_DEFAULT));
    leaves_out_("", root);
    const Id skeleton = driver.create(*parts_.skeleton);
    copy_group(root, Id(H5Gopen2(skeleton, "/", H5P_DEFAULT)), "", 0);
    check(H5Fflush(skeleton, H5F_SCOPE_LOCAL));
  }

  /// Without a target, only lists what is left out.
  void copy_group(hid_t group, std::optional<hid_t> target, const std::string& path, int depth) {
    if (depth > max_depth) throw Malformed("groups are nested more than ", max_depth, " deep");
    if (target) {
      copy_attributes(group, *target);
    }
    for (const auto& [name, is_hard] : links_of(group)) {
      path_ = path.empty() ? name : text(path, '/', name);
      if (!is_hard) throw Malformed("Keras does not load soft or external links");
      const Id object(H5Oopen(group, name.c_str(), H5P_DEFAULT));
      if (link_count(object) > 1) throw Malformed("it has several hard links");
      if (H5Iget_type(object) == H5I_DATASET) {
        visit_dataset(object, target, name);
      } else if (H5Iget_type(object) == H5I_GROUP) {
        std::optional<Id> copy;
        if (target && !leaves_out_(path_, object)) {
          copy.emplace(carver_.group(*target, name));
        }
        copy_group(object, copy, std::string(path_), depth + 1);
      } else if (target) {
        copy_whole(object, *target, name);
      }
    }
  }

  static void copy_whole(hid_t object, hid_t target, const std::string& name) {
    check(H5Ocopy(object, ".", target, name.c_str(), H5P_DEFAULT, H5P_DEFAULT));
  }

  void visit_dataset(hid_t dataset, std::optional<hid_t> target, const std::string& name) {
    TensorInfo info = describe(dataset);
    info.name = valid_utf8(path_);
    if (!target) return parts_.left_out.add(info.size_bytes());

    const Id type(H5Tcopy(dataset));
    const Id properties(H5Dget_create_plist(dataset));
    if (H5Pget_layout(properties) == H5D_VIRTUAL || H5Pget_external_count(properties) != 0 ||
        H5Tdetect_class(type, H5T_REFERENCE) > 0) {
      throw Malformed("its values are in another file or object");
    }
    if (H5Tdetect_class(type, H5T_STRING) > 0 || H5Tdetect_class(type, H5T_VLEN) > 0) {
      ++parts_.string_datasets;
      return copy_whole(dataset, *target, name);
    }

    SourceTensor tensor{std::move(info), {}, {}};
    copy_attributes(dataset, carver_.hole(*target, name, type, tensor));
    if (tensor.info.count() != 0) tensor.bytes = bytes_of(dataset, type, properties, tensor.info);
    parts_.tensors.push_back(std::move(tensor));
  }

  Region bytes_of(hid_t dataset, hid_t type, hid_t properties, const TensorInfo& info) {
    const haddr_t offset = H5Dget_offset(dataset);
    if (offset != HADDR_UNDEF) return file_.part(offset, info.size_bytes());

    // Chunked, compressed or compact: the library unpacks it to a scratch file, some rows at a
    // time.
    if (!unpacked_) unpacked_ = scratch_file();
    const std::uint64_t start = unpacked_->size();
    if (start + info.size_bytes() > max_expansion * file_.size + (std::uint64_t{1} << 30)) {
      throw Malformed("it unpacks to more than ", max_expansion, " times the file's size");
    }
    const std::size_t rows = info.shape.empty() ? 1 : info.shape[0];
    const std::size_t row_size = info.size_bytes() / rows;
    hsize_t chunk_rows = 1;
    if (H5Pget_layout(properties) == H5D_CHUNKED) check(H5Pget_chunk(properties, 1, &chunk_rows));
    const std::size_t step =
        std::max<std::size_t>(16 * stream_piece / row_size / chunk_rows, 1) * chunk_rows;
    const Id space(H5Dget_space(dataset));
    std::vector<hsize_t> first(info.shape.size());
    std::vector<hsize_t> extents(info.shape.begin(), info.shape.end());
    Buffer buffer;
    for (std::size_t row = 0; row < rows; row += step) {
      buffer.reset(std::min(step, rows - row) * row_size);
      std::fill_n(buffer.data(), buffer.size(), 0);  // for datasets that have no fill value
      if (!extents.empty()) {
        first[0] = row;
        extents[0] = std::min(step, rows - row);
        check(H5Sselect_hyperslab(space, H5S_SELECT_SET, first.data(), nullptr, extents.data(),
                                  nullptr));
      }
      const Id memory(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
      check(H5Dread(dataset, type, memory, space, H5P_DEFAULT, buffer.data()));
      unpacked_->append(buffer.span());
    }
    return {unpacked_, start, info.size_bytes()};
  }

  const Region& file_;
  Storage source_;
  const GroupFilter& leaves_out_;
  Carver carver_;
  std::shared_ptr<File> unpacked_;
  std::string path_;  ///< Of the object in hand.
  Parts parts_;
};

}  // namespace uniquant::detail::hdf5
