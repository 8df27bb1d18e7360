#pragma once

// ZIP files, through libarchive.

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <exception>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "uniquant/io/output.hpp"

namespace uniquant::detail {

inline bool is_zip(const Region& file) { return file.peek(4) == "PK\3\4"; }

/// libarchive converts names to the thread's locale, which in most programs is ASCII.
class Utf8Names {
 public:
  Utf8Names() = default;
  Utf8Names(const Utf8Names&) = delete;
  Utf8Names& operator=(const Utf8Names&) = delete;
  ~Utf8Names() { ::uselocale(saved_); }

 private:
  static locale_t utf8() {
    static const locale_t locale = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }

  locale_t saved_ = ::uselocale(utf8());
};

using ArchiveHandle = std::unique_ptr<archive, int (*)(archive*)>;

inline std::string archive_problem(archive* handle) {
  const char* const message = archive_error_string(handle);
  const std::string_view problem = message == nullptr ? "no reason given" : message;
  return std::string(problem.substr(0, problem.find('\n')));
}

struct ZipMember {
  std::string name;
  std::uint64_t size;
  std::optional<Region> stored;  ///< Its bytes, unchecked, unless it is compressed.
  std::size_t number;            ///< Among all entries, folders included.
};

/// Reads members one after another, and checks their CRC-32. For one thread.
class ZipReader {
 public:
  /// For a whole file.
  explicit ZipReader(Region file) : file_(std::move(file)) { rewind(); }
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader() = default;

  std::vector<ZipMember> list() {
    rewind();
    std::vector<ZipMember> members;
    std::set<std::string> names;
    while (archive_entry* const entry = next()) {
      if (archive_entry_filetype(entry) == AE_IFDIR) continue;
      if (archive_entry_filetype(entry) != AE_IFREG) throw error(quote(name_), " is not a file");
      if (archive_entry_is_encrypted(entry) != 0) throw error(quote(name_), " is encrypted");
      if (!names.insert(name_).second) throw error(quote(name_), " is there twice");
      ZipMember member{
          name_, static_cast<std::uint64_t>(archive_entry_size(entry)), {}, entries_ - 1};
      // After a header, libarchive names the compression and stands at the member's first byte.
      if (std::string_view(archive_format_name(handle_.get())).ends_with("(uncompressed)")) {
        const auto offset = static_cast<std::uint64_t>(archive_filter_bytes(handle_.get(), 0));
        member.stored = file_.part(offset, member.size);
      }
      members.push_back(std::move(member));
    }
    return members;
  }

  /// Goes to the start of a member.
  void open(const ZipMember& member) {
    if (entries_ > member.number) rewind();
    while (entries_ <= member.number) {
      if (next() == nullptr) throw error("it changed while it was read");
    }
    left_ = member.size;
    block_ = {};
  }

  /// Passes on the next `size` bytes of the open member.
  void copy_to(const ByteSink& sink, std::uint64_t size) {
    if (size > left_) throw error(quote(name_), " is too short");
    left_ -= size;
    while (size > 0) {
      if (block_.empty() && !read_block()) throw error(quote(name_), " is too short");
      const auto count = static_cast<std::size_t>(std::min<std::uint64_t>(size, block_.size()));
      sink(block_.first(count));
      block_ = block_.subspan(count);
      size -= count;
    }
  }

  /// Reaches the end of the open member, where its checksum is compared.
  void close() {
    while (block_.empty() && left_ == 0) {
      if (!read_block()) return;
    }
    throw error(quote(name_), " is too long");
  }

  void extract(const ZipMember& member, const ByteSink& sink) {
    open(member);
    copy_to(sink, member.size);
    close();
  }

  /// For a member whose size has been checked.
  std::string extract(const ZipMember& member) {
    std::string content;
    content.reserve(member.size);
    extract(member, [&](ByteSpan bytes) { content += text_of(bytes); });
    return content;
  }

  /// A member's bytes: unchecked where they lie, or in a scratch file if they are compressed.
  Region region_of(const ZipMember& member) {
    if (member.stored) return *member.stored;
    const auto scratch = scratch_file();
    extract(member, [&](ByteSpan bytes) { scratch->append(bytes); });
    return Region::whole(scratch);
  }

 private:
  template <class... Parts>
  [[nodiscard]] FileError error(const Parts&... parts) const {
    return file_error(file_.file->path(), "the ZIP file is damaged or cut off: ", parts...);
  }

  void rewind() {
    handle_.reset(archive_read_new());
    entries_ = 0;
    position_ = 0;
    archive_read_support_format_zip_seekable(handle_.get());
    archive_read_set_seek_callback(handle_.get(), seek);
    if (archive_read_open(handle_.get(), this, nullptr, read, nullptr) != ARCHIVE_OK) {
      throw error("its table of contents is missing");
    }
  }

  archive_entry* next() {
    const Utf8Names utf8;
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(handle_.get(), &entry);
    if (status == ARCHIVE_EOF) return nullptr;
    if (status != ARCHIVE_OK) throw error(archive_problem(handle_.get()));
    const char* const name = archive_entry_pathname(entry);
    name_ = name == nullptr ? "" : name;
    ++entries_;
    return entry;
  }

  bool read_block() {
    const void* data = nullptr;
    std::size_t size = 0;
    la_int64_t offset = 0;
    const int status = archive_read_data_block(handle_.get(), &data, &size, &offset);
    if (status != ARCHIVE_OK && status != ARCHIVE_EOF) {
      const std::string problem = archive_problem(handle_.get());
      const bool checksum = problem.find("CRC") != std::string::npos;
      throw error(quote(name_), checksum ? " has a wrong checksum" : ": " + problem);
    }
    block_ = {static_cast<const std::uint8_t*>(data), size};
    return status == ARCHIVE_OK;
  }

  static la_ssize_t read(archive* handle, void* self, const void** data) {
    auto& reader = *static_cast<ZipReader*>(self);
    const ssize_t count = ::pread(reader.file_.file->descriptor(), reader.buffer_.data(),
                                  reader.step_, reader.position_);
    if (count < 0) archive_set_error(handle, errno, "a read failed");
    reader.position_ += std::max<ssize_t>(count, 0);
    reader.step_ = std::min(2 * reader.step_, reader.buffer_.size());
    *data = reader.buffer_.data();
    return count;
  }

  static la_int64_t seek(archive* /*handle*/, void* self, la_int64_t offset, int whence) {
    auto& reader = *static_cast<ZipReader*>(self);
    if (whence == SEEK_END) offset += static_cast<la_int64_t>(reader.file_.size);
    if (whence == SEEK_CUR) offset += reader.position_;
    reader.step_ = first_step;
    return reader.position_ = offset;
  }

  /// After a seek, a header may be all that is wanted.
  static constexpr std::size_t first_step = 4096;

  Region file_;
  Buffer buffer_{stream_piece};
  std::size_t step_ = first_step;
  off_t position_ = 0;
  ArchiveHandle handle_{nullptr, archive_read_free};
  std::size_t entries_ = 0;
  std::string name_;
  std::uint64_t left_ = 0;
  ByteSpan block_;
};

inline const ZipMember* find_member(const std::vector<ZipMember>& members, std::string_view name) {
  const auto found = std::find_if(members.begin(), members.end(),
                                  [&](const ZipMember& member) { return member.name == name; });
  return found == members.end() ? nullptr : &*found;
}

/// Writes a ZIP file without time stamps, so that equal members give equal bytes.
class ZipWriter {
 public:
  explicit ZipWriter(ByteSink sink) : sink_(std::move(sink)) {
    check(archive_write_set_format_zip(handle_.get()));
    check(archive_write_set_bytes_per_block(handle_.get(), 0));
    check(archive_write_open(handle_.get(), this, nullptr, write, nullptr));
  }

  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;

  // Freeing an unfinished archive finishes it, and the sink may be gone by now.
  ~ZipWriter() {
    sink_ = [](ByteSpan) {};
  }

  enum class Method : std::uint8_t { Store, Deflate };

  void add(const std::string& name, std::optional<std::uint64_t> size, Method method,
           const Content& content) {
    check(method == Method::Store ? archive_write_zip_set_compression_store(handle_.get())
                                  : archive_write_zip_set_compression_deflate(handle_.get()));
    write_header(name, size);
    content([this](ByteSpan bytes) {
      // libarchive counts one call's bytes in an int.
      for (std::size_t done = 0; done < bytes.size(); done += largest_write) {
        const std::size_t count = std::min(largest_write, bytes.size() - done);
        check(archive_write_data(handle_.get(), bytes.data() + done, count));
      }
    });
    check(archive_write_finish_entry(handle_.get()));
  }

  void finish() { check(archive_write_close(handle_.get())); }

 private:
  static constexpr std::size_t largest_write = std::size_t{1} << 30;

  void write_header(const std::string& name, std::optional<std::uint64_t> size) {
    const Utf8Names utf8;
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    if (size) archive_entry_set_size(entry.get(), static_cast<la_int64_t>(*size));
    check(archive_write_header(handle_.get(), entry.get()));
  }

  void check(la_ssize_t status) const {
    if (failure_) std::rethrow_exception(failure_);
    if (status < 0) throw FileError("cannot write a ZIP file: ", archive_problem(handle_.get()));
  }

  // The exception waits for `check`, since it cannot pass through C.
  static la_ssize_t write(archive* /*handle*/, void* self, const void* data, std::size_t size) {
    auto& writer = *static_cast<ZipWriter*>(self);
    try {
      if (!writer.failure_) writer.sink_({static_cast<const std::uint8_t*>(data), size});
    } catch (...) {
      writer.failure_ = std::current_exception();
    }
    return static_cast<la_ssize_t>(size);
  }

  ByteSink sink_;
  std::exception_ptr failure_;
  ArchiveHandle handle_{archive_write_new(), archive_write_free};
};

}  // namespace uniquant::detail
