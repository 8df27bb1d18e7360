#pragma once

// A skeleton is an HDF5 file whose datasets have room but were never written. Restoring is then
// only filling the holes, without HDF5.

#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <vector>

#include "uniquant/adapters/adapter.hpp"
#include "uniquant/adapters/hdf5/driver.hpp"

namespace uniquant::detail::hdf5 {

struct Parts {
  std::vector<SourceTensor> tensors;  ///< Only their names, types and shapes are set.
  LeftOut left_out;
  std::size_t string_datasets = 0;  ///< These are in the skeleton.
  std::shared_ptr<Storage> skeleton = std::make_shared<Storage>();

  /// Moves the skeleton into the model as a file, with the tensors placed in it.
  void add_to(SourceModel& model, std::string name) {
    std::vector<std::pair<std::uint64_t, std::uint64_t>> pieces;
    std::uint64_t start = 0;
    for (const std::size_t i : in_place_order(tensors)) {
      pieces.emplace_back(start, tensors[i].place.offset);
      start = tensors[i].place.offset + tensors[i].info.size_bytes();
    }
    for (SourceTensor& tensor : tensors) tensor.place.file = model.files.size();
    if (model.tensors.empty()) model.tensors.swap(tensors);
    std::ranges::move(tensors, std::back_inserter(model.tensors));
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
    model.left_out.add(left_out.bytes, left_out.tensors);
    if (string_datasets != 0) {
      model.notes.push_back(text("string tensors kept exact: ", string_datasets));
    }
  }
};

/// Makes the groups and the holes of a skeleton.
class Carver {
 public:
  Carver() {
    check(H5Pset_alloc_time(dataset_properties_, H5D_ALLOC_TIME_EARLY));
    check(H5Pset_fill_time(dataset_properties_, H5D_FILL_TIME_NEVER));
  }

  [[nodiscard]] Id group(hid_t parent, const std::string& name) const {
    return Id(H5Gcreate2(parent, name.c_str(), H5P_DEFAULT, group_properties_, H5P_DEFAULT));
  }

  /// Sets the tensor's offset.
  Id hole(hid_t parent, const std::string& name, hid_t type, SourceTensor& tensor) const {
    const std::vector<hsize_t> extents(tensor.info.shape.begin(), tensor.info.shape.end());
    const Id space(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
    Id dataset(H5Dcreate2(parent, name.c_str(), type, space, H5P_DEFAULT, dataset_properties_,
                          H5P_DEFAULT));
    if (tensor.info.count() != 0) tensor.place.offset = H5Dget_offset(dataset);
    return dataset;
  }

 private:
  Id group_properties_ = timeless(H5P_GROUP_CREATE);
  Id dataset_properties_ = timeless(H5P_DATASET_CREATE);
};

}  // namespace uniquant::detail::hdf5
