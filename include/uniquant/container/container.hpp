#pragma once

// The .uniq file: a ZIP of the payload, the skeleton and the manifest.

#include <cstdint>
#include <string>
#include <vector>

#include "uniquant/container/manifest_reader.hpp"
#include "uniquant/io/zip.hpp"

namespace uniquant::detail {

/// `payload` completes the manifest with its chunks, which is why the manifest comes last.
inline void write_container(const ByteSink& sink, const Content& payload, const Content& skeleton,
                            const Manifest& manifest,
                            ZipWriter::Method skeleton_method = ZipWriter::Method::Deflate) {
  ZipWriter zip(sink);
  zip.add(payload_member, std::nullopt, ZipWriter::Method::Store, payload);
  zip.add(skeleton_member, std::nullopt, skeleton_method, skeleton);
  zip.add(manifest_member, std::nullopt, ZipWriter::Method::Deflate,
          [&](const ByteSink& member) { write_manifest(manifest, member); });
  zip.finish();
}

inline bool is_container(const Region& file) {
  return is_zip(file) && find_member(ZipReader(file).list(), manifest_member) != nullptr;
}

/// An open .uniq file with a checked manifest. Threads may share it.
class Container {
 public:
  explicit Container(const Region& file) : Container(file, file) {}

  /// `content` is what is read: the file itself, or what it has been migrated to.
  Container(Region file, Region content) : file_(std::move(file)), content_(std::move(content)) {
    if (!is_zip(content_)) throw not_uniq();
    ZipReader zip(content_);
    members_ = zip.list();
    if (find_member(members_, manifest_member) == nullptr) throw not_uniq();
    try {
      if (member(manifest_member).size > max_json_size) throw Malformed("it is over 256 MiB");
      manifest_ = ManifestReader::read(zip.extract(member(manifest_member)), file_.size, [&] {
        return payload_ = zip.region_of(member(payload_member));
      });
      check_skeleton_size();
    } catch (const Malformed& error) {
      throw file_error(path(), manifest_member, " is damaged: ", error.what());
    } catch (const TooNew& error) {
      throw file_error(path(), error.what());
    }
  }

  [[nodiscard]] const Region& content() const noexcept { return content_; }
  [[nodiscard]] const Region& file() const noexcept { return file_; }
  [[nodiscard]] const fs::path& path() const noexcept { return file_.file->path(); }
  [[nodiscard]] const Manifest& manifest() const noexcept { return manifest_; }

  [[nodiscard]] const ZipMember& member(const char* name) const {
    const ZipMember* const found = find_member(members_, name);
    if (found == nullptr) throw file_error(path(), "is damaged: ", name, " is missing");
    return *found;
  }

  [[nodiscard]] const Region& payload() const noexcept { return payload_; }

  void check(const StoredTensor& tensor, const Chunk& chunk, ByteSpan bytes) const {
    if (!checksums_match(checksum(bytes), chunk.checksum)) {
      throw damaged(tensor, "its checksum is wrong");
    }
  }

  /// Reads a chunk and checks it.
  void read(const StoredTensor& tensor, const Chunk& chunk, Buffer& bytes) const {
    payload_.part(chunk.offset, chunk.size).read(bytes);
    check(tensor, chunk, bytes.span());
  }

  /// Decodes what a checked chunk holds of `wanted`, into its place among those `elements`.
  void decode_part(const StoredTensor& tensor, const Chunk& chunk, ByteSpan bytes, Run wanted,
                   ScalarType type, const DequantizeOptions& options,
                   std::uint8_t* elements) const {
    const Run run = chunk.run;
    const std::size_t first = std::max(run.first, wanted.first);
    const Run part{first, std::min(run.first + run.count, wanted.first + wanted.count) - first};
    std::uint8_t* const to = elements + (first - wanted.first) * size_of(type);
    naming(tensor, [&] {
      if (part.count < run.count) {
        return tensor.codec->decode_part(run, bytes, part, type, options, to);
      }
      tensor.codec->decode(run, bytes, type, options, Device(), to);
    });
  }

  /// Reads a chunk into `bytes`, checks it, and decodes it. See Codec::decode.
  void decode(const StoredTensor& tensor, const Chunk& chunk, std::optional<ScalarType> type,
              const DequantizeOptions& options, const Device& device, Buffer& bytes,
              std::uint8_t* elements) const {
    use(tensor, chunk, bytes,
        [&] { tensor.codec->decode(chunk.run, bytes.span(), type, options, device, elements); });
  }

  /// Reads a chunk into `bytes`, checks it, and names the tensor in the errors of `action`.
  void use(const StoredTensor& tensor, const Chunk& chunk, Buffer& bytes,
           const std::function<void()>& action) const {
    read(tensor, chunk, bytes);
    naming(tensor, action);
  }

 private:
  template <std::invocable Action>
  void naming(const StoredTensor& tensor, const Action& action) const {
    try {
      action();
    } catch (const OptionError& error) {
      throw OptionError("the tensor ", quote(tensor.info.label()), ": ", error.what());
    } catch (const DeviceError&) {
      throw;
    } catch (const Error& error) {
      throw damaged(tensor, error.what());
    }
  }

  [[nodiscard]] FileError damaged(const StoredTensor& tensor, const char* problem) const {
    return file_error(path(), "the tensor ", quote(tensor.info.label()), " is damaged: ", problem,
                      "; copy or quantize the model again");
  }

  [[nodiscard]] FileError not_uniq() const { return file_error(path(), "is not a .uniq file"); }

  void check_skeleton_size() const {
    std::uint64_t size = 0;
    for (const StoredFile& file : manifest_.files) size += file.size;
    for (const StoredTensor& tensor : manifest_.tensors) size -= tensor.info.size_bytes();
    if (size != member(skeleton_member).size) {
      throw Malformed("its files do not fit ", skeleton_member);
    }
  }

  Region file_;
  Region content_;
  std::vector<ZipMember> members_;
  Manifest manifest_;
  Region payload_;
};

}  // namespace uniquant::detail
