// Checkpoints in a program without HDF5. tests/frameworks has TensorFlow's own reader and writer.

#include <fstream>
#include <map>
#include <numeric>

#include "model/folder.hpp"
#include "support/cases.hpp"
#include "uniquant/adapters/tf_checkpoint.hpp"
#include "uniquant/model/formats.hpp"

namespace {

namespace tf = uq::detail::tensorflow;
using uq::detail::bytes_of;

/// Writes a checkpoint with one variable of floats, in slices.
class SlicedCheckpoint {
 public:
  explicit SlicedCheckpoint(std::array<std::size_t, 3> shape) : shape_(shape) {
    values.resize(shape[0] * shape[1] * shape[2]);
    std::iota(values.begin(), values.end(), 0.0F);
    entries[""] = std::string("\x08\x01");
    entries["w"] = tf::Entry{"w", 1, {shape.begin(), shape.end()}, 0, 0, 0, 0, {}}.serialized();
  }

  /// Cuts a box in two, again and again.
  void add_slices(test::Generator& generator, tf::Slice box, int cuts) {
    tf::SliceExtent& extent = box[generator.below(3)];
    const tf::SliceExtent whole = extent;
    if (cuts == 0 || length_of(whole) < 2) return add_slice(box);
    extent.length = 1 + generator.below(length_of(whole) - 1);
    add_slices(generator, box, cuts - 1);
    extent = {whole.start + length_of(extent), length_of(whole) - length_of(extent)};
    add_slices(generator, box, cuts - 1);
  }

  void add_slice(const tf::Slice& box) {
    const auto holds = [&](std::size_t axis, std::size_t index) {
      return index - box[axis].start < length_of(box[axis]);
    };
    std::string bytes;
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (holds(0, i / shape_[2] / shape_[1]) && holds(1, i / shape_[2] % shape_[1]) &&
          holds(2, i % shape_[2])) {
        bytes.append(reinterpret_cast<const char*>(&values[i]), sizeof(float));
      }
    }
    tf::Entry piece{
        "", 1, {}, 0, data_.size(), bytes.size(), tf::Crc().add(bytes_of(bytes)).masked(), {}};
    std::string slice;
    for (const tf::SliceExtent& extent : box) {
      piece.shape.push_back(length_of(extent));
      std::string message;
      protozero::pbf_writer(message).add_uint64(1, extent.start);
      protozero::pbf_writer(message).add_uint64(2, length_of(extent));
      protozero::pbf_writer(slice).add_message(1, message);
    }
    protozero::pbf_writer(entries["w"]).add_message(7, slice);
    entries[tf::key_of_piece("w", box)] = piece.serialized();
    data_ += bytes;
  }

  void write(const test::Folder& folder) const {
    tf::TableWriter table;
    for (const auto& [key, value] : entries) table.add(key, value);
    std::ofstream(folder / "c.index") << std::move(table).finish();
    std::ofstream(folder / "c.data-00000-of-00001") << data_;
  }

  std::vector<float> values;
  std::map<std::string, std::string> entries;

 private:
  static std::uint64_t length_of(const tf::SliceExtent& extent) {
    return extent.length.value_or(0);
  }

  std::array<std::size_t, 3> shape_;
  std::string data_;
};

uq::ModelFormats formats() { return uq::ModelFormats(uq::adapters::tf_checkpoint); }

uq::Report quantize(const test::Folder& folder, const char* model, bool dry_run = false) {
  return formats().quantize(folder / model,
                            {.overwrite = true, .dry_run = dry_run, .output = folder / "c.uniq"});
}

}  // namespace

TEST_CASE("slices of any shape are joined, and the restored checkpoint is sound") {
  const test::Folder folder;
  for (unsigned seed = 0; seed < 20; ++seed) {
    test::Generator generator(seed);
    const std::size_t most = seed < 3 ? 150 : 12;
    const std::array shape{most - generator.below(12), most / 2, 1 + generator.below(most)};
    SlicedCheckpoint checkpoint(shape);
    checkpoint.add_slices(generator, {{0, shape[0]}, {0, shape[1]}, {0, shape[2]}}, 3);
    checkpoint.write(folder);
    quantize(folder, "c");
    const std::string restored = uq::detail::text("restored-", seed);
    CHECK(formats().dequantize_save(folder / "c.uniq", {.model_name = restored}).values("w") ==
          checkpoint.values);
    quantize(folder, restored.c_str());
    CHECK(formats().dequantize(folder / "c.uniq").values("w") == checkpoint.values);
  }
}

TEST_CASE("slices must cover their variable once") {
  const test::Folder folder;
  SlicedCheckpoint checkpoint({4, 2, 2});
  checkpoint.add_slice({{0, 2}, {0, 2}, {0, 2}});
  checkpoint.write(folder);
  CHECK_ERROR(uq::FileError, quantize(folder, "c"), "'w': a slice is missing");
  checkpoint.add_slice({{1, 2}, {0, 2}, {0, 2}});
  checkpoint.write(folder);
  CHECK_ERROR(uq::FileError, quantize(folder, "c"), "'w': its slices overlap");
  CHECK_ERROR(uq::FileError, quantize(folder, "net.keras"), "expected a");
}

TEST_CASE("an index with a wrong byte under right checksums is read or refused") {
  const test::Folder folder;
  test::Generator generator(1);
  SlicedCheckpoint sound({4, 3, 2});
  sound.add_slices(generator, {{0, 4}, {0, 3}, {0, 2}}, 2);
  int refused = 0;
  for (int i = 0; i < 500; ++i) {
    SlicedCheckpoint changed = sound;
    const auto entry = static_cast<std::ptrdiff_t>(generator.below(changed.entries.size()));
    std::string& value = std::next(changed.entries.begin(), entry)->second;
    value[generator.below(value.size())] = static_cast<char>(generator.below(256));
    changed.write(folder);
    try {
      quantize(folder, "c", true);
    } catch (const uq::FileError&) {
      ++refused;
    }
  }
  CHECK(refused > 300);
}
