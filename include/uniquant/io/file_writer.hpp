#pragma once

#include <vector>

#include "uniquant/io/file.hpp"

namespace uniquant::detail {

/// Writes a new file in order, and has the disk start on it meanwhile.
class FileWriter {
 public:
  FileWriter(const fs::path& path, const fs::path& shown_as, mode_t permissions)
      : file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions), shown_as,
              "write") {}

  void write(ByteSpan bytes) {
    if (pending_.size() + bytes.size() > small_writes) flush();
    if (bytes.size() > small_writes) return append(bytes);
    pending_.insert(pending_.end(), bytes.begin(), bytes.end());
  }

  void finish() {
    flush();
    if (::fsync(file_.descriptor()) != 0) throw system_error(file_.path(), "write");
  }

 private:
  static constexpr std::size_t small_writes = std::size_t{64} << 10;
  static constexpr off_t writeback_step = off_t{4} << 20;

  void flush() {
    append(pending_);
    pending_.clear();
  }

  void append(ByteSpan bytes) {
    file_.append(bytes);
    size_ += static_cast<off_t>(bytes.size());
    if (size_ - started_ < writeback_step) return;
#ifdef __linux__
    const off_t end = size_ / writeback_step * writeback_step;
    ::sync_file_range(file_.descriptor(), started_, end - started_, SYNC_FILE_RANGE_WRITE);
    started_ = end;
#endif
  }

  File file_;
  std::vector<std::uint8_t> pending_;
  off_t size_ = 0;
  off_t started_ = 0;
};

}  // namespace uniquant::detail
