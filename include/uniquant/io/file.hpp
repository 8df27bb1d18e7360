#pragma once

// Reading files by position, which threads can do at once and which keeps memory use bounded.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "uniquant/io/text.hpp"
#include "uniquant/tensor/buffer.hpp"

namespace uniquant::detail {

namespace fs = std::filesystem;

using ByteSpan = std::span<const std::uint8_t>;

/// Receives a stream of bytes, piece by piece.
using ByteSink = std::function<void(ByteSpan)>;

/// Writes the bytes of one file to a sink.
using Content = std::function<void(const ByteSink&)>;

/// How much of a stream is held at a time.
inline constexpr std::size_t stream_piece = std::size_t{256} << 10;

inline ByteSpan bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline std::string_view text_of(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Little-endian, as is every machine that the library runs on.
template <std::unsigned_integral T>
std::array<std::uint8_t, sizeof(T)> bytes_of_number(T number) {
  return std::bit_cast<std::array<std::uint8_t, sizeof(T)>>(number);
}

/// The reverse, from the first of enough bytes.
template <class T>
  requires std::is_arithmetic_v<T>
T number_in(std::string_view bytes) {
  T number{};
  bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

inline fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

/// Whether a name from a file can be used below a folder without leaving it.
inline bool stays_inside(std::string_view name) {
  const fs::path path(name);
  const auto is_plain = [](const fs::path& part) {
    return !part.empty() && part != "." && part != "..";
  };
  return !path.empty() && path.is_relative() && name.find('\0') == std::string_view::npos &&
         std::all_of(path.begin(), path.end(), is_plain);
}

inline FileError system_error(const fs::path& path, const char* action, int code = errno) {
  return file_error(path, "cannot ", action, ": ", std::generic_category().message(code));
}

/// An open file. Its path is for messages.
class File {
 public:
  /// Opens a regular file for reading.
  explicit File(const fs::path& path)
      : File(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path, "open") {
    if (S_ISDIR(status().st_mode)) throw file_error(path, "is a folder, not a file");
    if (!S_ISREG(status().st_mode)) throw file_error(path, "is a pipe or a device, not a file");
  }

  /// Takes the result of a call that opens a file.
  File(int descriptor, const fs::path& path, const char* action) : descriptor_(descriptor) {
    if (descriptor < 0) throw system_error(path, action);
    path_ = path;
  }

  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { ::close(descriptor_); }

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] const fs::path& path() const noexcept { return path_; }
  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }
  [[nodiscard]] mode_t permissions() const { return status().st_mode & 0666; }

  [[nodiscard]] bool is_at(const fs::path& path) const {
    struct stat there{};
    return ::stat(path.c_str(), &there) == 0 && there.st_dev == status().st_dev &&
           there.st_ino == status().st_ino;
  }

  void read(std::uint64_t offset, std::span<std::uint8_t> to) const {
    while (!to.empty()) {
      const ssize_t count = ::pread(descriptor_, to.data(), to.size(), static_cast<off_t>(offset));
      if (count == 0) throw file_error(path_, "is cut off");
      const std::size_t done = progress(count, "read");
      offset += done;
      to = to.subspan(done);
    }
  }

  void append(ByteSpan bytes) const {
    while (!bytes.empty()) {
      bytes = bytes.subspan(progress(::write(descriptor_, bytes.data(), bytes.size()), "write"));
    }
  }

 private:
  [[nodiscard]] struct stat status() const {
    struct stat result{};
    if (::fstat(descriptor_, &result) != 0) throw system_error(path_, "read");
    return result;
  }

  [[nodiscard]] std::size_t progress(ssize_t count, const char* action) const {
    if (count < 0 && errno != EINTR) throw system_error(path_, action);
    return count < 0 ? 0 : static_cast<std::size_t>(count);
  }

  int descriptor_;
  fs::path path_;
};

/// A file in the temporary folder, which has no name and so goes when it is closed.
inline std::shared_ptr<File> scratch_file() {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  if (error) throw FileError("no folder for temporary files: ", error.message(), "; set TMPDIR");
  std::string name = (folder / "uniquant-XXXXXX").string();
  auto file = std::make_shared<File>(::mkstemp(name.data()), folder, "create a temporary file");
  ::unlink(name.c_str());
  return file;
}

/// A range of a file, which it keeps open.
struct Region {
  std::shared_ptr<const File> file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  static Region whole(std::shared_ptr<const File> file) {
    const std::uint64_t size = file->size();
    return {std::move(file), 0, size};
  }

  static Region open(const fs::path& path) { return whole(std::make_shared<File>(path)); }

  [[nodiscard]] Region part(std::uint64_t start, std::uint64_t length) const {
    if (start > size || length > size - start) throw file_error(file->path(), "is cut off");
    return {file, offset + start, length};
  }

  void read(Buffer& to) const {
    to.reset(size);
    if (size != 0) file->read(offset, to.span());
  }

  /// Up to `length` bytes from `start` on.
  [[nodiscard]] std::string peek(std::uint64_t length, std::uint64_t start = 0) const {
    Buffer buffer;
    part(start, std::min(length, size - start)).read(buffer);
    return std::string(text_of(buffer.span()));
  }

  void copy_to(const ByteSink& sink) const {
    Buffer buffer;
    for (std::uint64_t done = 0; done < size; done += buffer.size()) {
      part(done, std::min<std::uint64_t>(stream_piece, size - done)).read(buffer);
      sink(buffer.span());
    }
  }
};

}  // namespace uniquant::detail
