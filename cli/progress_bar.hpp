#pragma once

#include <unistd.h>

#include <iostream>
#include <string>

#include "uniquant/model/options.hpp"

namespace uniquant::cli {

/// A bar on standard error, if that is a terminal, which erases itself.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  void show(Progress progress) {
    const std::size_t percent = progress.total == 0 ? 0 : 100 * progress.done / progress.total;
    if (!on_terminal_ || percent == shown_) return;
    shown_ = percent;
    const std::size_t filled = percent * width / 100;
    std::cerr << "\r[" + std::string(filled, '#') + std::string(width - filled, '-') + "] " +
                     std::to_string(percent) + '%';
  }

  void erase() {
    if (shown_ != nothing) std::cerr << '\r' + std::string(width + 7, ' ') + '\r';
    shown_ = nothing;
  }

 private:
  static constexpr std::size_t width = 30;
  static constexpr std::size_t nothing = 101;

  bool on_terminal_ = ::isatty(STDERR_FILENO) != 0;
  std::size_t shown_ = nothing;
};

}  // namespace uniquant::cli
