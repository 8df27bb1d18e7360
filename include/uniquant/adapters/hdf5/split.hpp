#pragma once

// Taking an HDF5 file apart into its tensors and a skeleton.
//
// The skeleton is a new file with the same groups, attributes and datasets, in which the datasets
// have room but were never written. Restoring is then only filling the holes, without HDF5. Unlike
// a copy with parts deleted, it has no dead space, and nothing of what was left out.

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/hdf5/driver.hpp"

namespace uniquant::detail::hdf5 {

/// Limits far above real models. Deflate shrinks by at most 1,032.
inline constexpr int max_depth = 256;
inline constexpr std::uint64_t max_expansion = 2000;

struct Parts {
  std::vector<SourceTensor> tensors;  ///< Only their names, types and shapes are set.
  std::vector<TensorInfo> left_out;
  std::map<std::string, std::string> groups;  ///< The path of each, and its attribute "name".
  std::size_t string_datasets = 0;            ///< These are in the skeleton.
  std::shared_ptr<Storage> skeleton = std::make_shared<Storage>();

  /// Moves the skeleton into the model as a file, with the tensors placed in it.
  void add_to(SourceModel& model, std::string name) {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> pieces;
    std::uint64_t start = 0;
    for (const std::size_t i : in_place_order(tensors)) {
      pieces.emplace_back(start, tensors[i].place.offset);
      start = tensors[i].place.offset + tensors[i].bytes.size;
    }
    for (SourceTensor& tensor : tensors) {
      tensor.place.file = model.files.size();
      model.tensors.push_back(std::move(tensor));
    }
    pieces.emplace_back(start, skeleton->size);
    const auto content = [pieces, storage = skeleton](const ByteSink& sink) {
      Buffer buffer;
      for (auto [begin, end] : pieces) {
        for (; begin < end; begin += buffer.size()) {
          buffer.reset(std::min<std::uint64_t>(stream_piece, end - begin));
          storage->read(begin, buffer.span());
          sink(buffer.span());
        }
      }
    };
    model.files.push_back({std::move(name), skeleton->size, content});
    model.left_out = std::move(left_out);
    if (string_datasets != 0) {
      model.notes.push_back(text("string tensors kept exact: ", string_datasets));
    }
  }
};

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
      : file_(file), source_(file), leaves_out_(leaves_out) {
    check(H5Pset_alloc_time(dataset_properties_, H5D_ALLOC_TIME_EARLY));
    check(H5Pset_fill_time(dataset_properties_, H5D_FILL_TIME_NEVER));
  }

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
      parts_.groups[path] = text_attribute(group, "name");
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
          copy.emplace(
              H5Gcreate2(*target, name.c_str(), H5P_DEFAULT, group_properties_, H5P_DEFAULT));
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
    if (!target) return parts_.left_out.push_back(std::move(info));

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

    const std::vector<hsize_t> extents(info.shape.begin(), info.shape.end());
    const Id space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    const Id hole(H5Dcreate2(*target, name.c_str(), type, space, H5P_DEFAULT, dataset_properties_,
                             H5P_DEFAULT));
    copy_attributes(dataset, hole);
    SourceTensor tensor{std::move(info), {}, {}};
    if (tensor.info.count() != 0) {
      tensor.place.offset = H5Dget_offset(hole);
      tensor.bytes = bytes_of(dataset, type, properties, tensor.info);
    }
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
  Id group_properties_ = timeless(H5P_GROUP_CREATE);
  Id dataset_properties_ = timeless(H5P_DATASET_CREATE);
  std::shared_ptr<File> unpacked_;
  std::string path_;  ///< Of the object in hand.
  Parts parts_;
};

}  // namespace uniquant::detail::hdf5
