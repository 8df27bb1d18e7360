#pragma once

#include <cstddef>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace uniquant {

namespace detail {

template <class... Parts>
[[gnu::cold, gnu::noinline]] std::string joined(const Parts&... parts) {
  std::ostringstream stream;
  stream.imbue(std::locale::classic());
  (stream << ... << parts);
  return stream.str();
}

/// Text of any kind and length becomes one type, so that messages share their code.
template <class Part>
using MessagePart = std::conditional_t<std::is_convertible_v<const Part&, std::string_view>,
                                       std::string_view, Part>;

/// Joins the parts of a message, whatever the program's locale.
template <class... Parts>
[[gnu::cold]] std::string text(const Parts&... parts) {
  return joined<MessagePart<Parts>...>(parts...);
}

}  // namespace detail

/// The base of everything that the library throws.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  [[gnu::cold]] explicit Error(std::string_view start, const Parts&... parts)
      : std::runtime_error(detail::text(start, parts...)) {}
};

/// A wrong call: an option out of range, shapes that differ, a name that does not exist.
class OptionError : public Error {
 public:
  using Error::Error;
};

/// A value that the format cannot hold, such as NaN.
class ValueError : public Error {
 public:
  ValueError(const std::string& message, std::size_t index) : Error(message), index_(index) {}

  /// The first such value, counted in the tensor's element order.
  [[nodiscard]] std::size_t index() const noexcept { return index_; }

 private:
  std::size_t index_;
};

/// A file that cannot be read, understood or written.
class FileError : public Error {
 public:
  using Error::Error;
};

/// A GPU that is missing, out of memory or at fault.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// The progress callback asked to stop.
class Cancelled : public Error {
 public:
  Cancelled() : Error("cancelled; nothing was written") {}
};

namespace detail {

/// Thrown where the file's name is not known, and turned into a FileError where it is.
class Malformed : public Error {
 public:
  using Error::Error;
};

}  // namespace detail

}  // namespace uniquant
