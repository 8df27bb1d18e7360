#pragma once

// The HDF5 library's C interface, with ownership and exceptions.

#include <hdf5.h>

#include <algorithm>
#include <concepts>
#include <cstring>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "uniquant/io/file.hpp"
#include "uniquant/io/tensor_info.hpp"

namespace uniquant::detail::hdf5 {

inline bool has_signature(const Region& file) { return file.peek(8) == "\x89HDF\r\n\x1a\n"; }

/// Takes turns at the library, which is seldom built for threads, and keeps it from printing.
class Access {
 public:
  Access() {
    H5Eget_auto2(H5E_DEFAULT, &printer_, &printer_data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access() { H5Eset_auto2(H5E_DEFAULT, printer_, printer_data_); }

 private:
  static inline std::mutex mutex;
  std::lock_guard<std::mutex> lock_{mutex};
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// Throws the library's innermost complaint if a call failed.
template <std::signed_integral Status>
Status check(Status status) {
  if (status >= 0) return status;
  std::string problem;
  const auto first = [](unsigned, const H5E_error2_t* error, void* result) -> herr_t {
    *static_cast<std::string*>(result) = error->desc == nullptr ? "" : error->desc;
    return 1;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, first, &problem);
  throw Malformed(problem.empty() ? "the HDF5 library gives no reason" : problem);
}

/// Owns an identifier of any kind.
class Id {
 public:
  explicit Id(hid_t id) : id_(check(id)) {}
  Id(Id&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
  Id& operator=(Id&&) = delete;
  ~Id() {
    if (id_ >= 0) H5Idec_ref(id_);
  }

  operator hid_t() const noexcept { return id_; }  // NOLINT(*-explicit-*): passed to every call

 private:
  hid_t id_;
};

/// Creation properties that write no time stamps.
inline Id timeless(hid_t property_class) {
  Id properties(H5Pcreate(property_class));
  check(H5Pset_obj_track_times(properties, false));
  return properties;
}

struct Link {
  std::string name;
  bool is_hard;
};

/// By name.
inline std::vector<Link> links_of(hid_t group) {
  std::vector<Link> links;
  const auto add = [](hid_t, const char* name, const H5L_info_t* info, void* result) -> herr_t {
    static_cast<std::vector<Link>*>(result)->push_back({name, info->type == H5L_TYPE_HARD});
    return 0;
  };
  check(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &links));
  return links;
}

/// Never follows a soft or external link, which could lead to another file.
inline std::optional<Id> open_child(hid_t group, const char* name) {
  H5L_info_t link{};
  if (H5Lexists(group, name, H5P_DEFAULT) <= 0 ||
      H5Lget_info(group, name, &link, H5P_DEFAULT) < 0 || link.type != H5L_TYPE_HARD) {
    return {};
  }
  return Id(H5Oopen(group, name, H5P_DEFAULT));
}

inline unsigned link_count(hid_t object) {
  H5O_info_t info{};
#if H5_VERSION_GE(1, 12, 0)
  check(H5Oget_info3(object, &info, H5O_INFO_BASIC));
#else
  check(H5Oget_info2(object, &info, H5O_INFO_BASIC));
#endif
  return info.rc;
}

inline constexpr std::size_t max_attribute_size = std::size_t{256} << 20;

/// An attribute's value, in the type that it is stored in.
class Attribute {
 public:
  Attribute(hid_t object, const char* name)
      : id_(H5Aopen(object, name, H5P_DEFAULT)),
        type_(H5Tcopy(Id(H5Aget_type(id_)))),
        space_(H5Aget_space(id_)),
        count_(static_cast<std::size_t>(check(H5Sget_simple_extent_npoints(space_)))) {
    const std::size_t size = std::max<std::size_t>(H5Tget_size(type_), 1);
    if (H5Tdetect_class(type_, H5T_REFERENCE) > 0 || count_ > max_attribute_size / size) {
      throw Malformed("the attribute ", quote(name), " holds references, or is over 256 MiB");
    }
    value_.resize(count_ * size + 1);
    check(H5Aread(id_, type_, value_.data()));
  }

  Attribute(const Attribute&) = delete;
  Attribute& operator=(const Attribute&) = delete;

  ~Attribute() {
#if H5_VERSION_GE(1, 12, 0)
    H5Treclaim(type_, space_, H5P_DEFAULT, value_.data());
#else
    H5Dvlen_reclaim(type_, space_, H5P_DEFAULT, value_.data());
#endif
  }

  /// Empty unless it holds strings.
  [[nodiscard]] std::vector<std::string> texts() const {
    std::vector<std::string> result;
    if (H5Tget_class(type_) != H5T_STRING) return result;
    const std::size_t size = H5Tget_size(type_);
    const bool are_pointers = H5Tis_variable_str(type_) > 0;
    for (std::size_t i = 0; i < count_; ++i) {
      const char* start = &value_[i * size];
      if (are_pointers) std::memcpy(static_cast<void*>(&start), &value_[i * size], sizeof start);
      if (start == nullptr) start = "";
      result.emplace_back(start, are_pointers ? std::strlen(start) : ::strnlen(start, size));
    }
    return result;
  }

  void copy_to(hid_t object, const char* name) const {
    check(H5Awrite(Id(H5Acreate2(object, name, type_, space_, H5P_DEFAULT, H5P_DEFAULT)), type_,
                   value_.data()));
  }

 private:
  Id id_;
  Id type_;
  Id space_;
  std::size_t count_;
  std::vector<char> value_;
};

inline std::vector<std::string> texts_attribute(hid_t object, const char* name) {
  return H5Aexists(object, name) > 0 ? Attribute(object, name).texts() : std::vector<std::string>();
}

/// Empty unless it is one string.
inline std::string text_attribute(hid_t object, const char* name) {
  std::vector<std::string> texts = texts_attribute(object, name);
  return texts.size() == 1 ? std::move(texts.front()) : "";
}

inline void copy_attributes(hid_t from, hid_t to) {
  std::vector<std::string> names;
  const auto add = [](hid_t, const char* name, const H5A_info_t*, void* result) -> herr_t {
    static_cast<std::vector<std::string>*>(result)->emplace_back(name);
    return 0;
  };
  check(H5Aiterate2(from, H5_INDEX_NAME, H5_ITER_INC, nullptr, add, &names));
  for (const std::string& name : names) Attribute(from, name.c_str()).copy_to(to, name.c_str());
}

/// NumPy's name for a little-endian type, as h5py and Keras write it.
inline std::string dtype_of(hid_t dataset, hid_t type) {
  const std::size_t size = H5Tget_size(type);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_OPAQUE && size == 2 && text_attribute(dataset, "dtype") == "bfloat16") {
    return "bfloat16";
  }
  if (kind == H5T_ENUM && size == 1 && H5Tget_nmembers(type) == 2) return "bool";
  if (size > 1 && H5Tget_order(type) != H5T_ORDER_LE) return "opaque";
  if (kind == H5T_INTEGER) {
    return text(H5Tget_sign(type) == H5T_SGN_NONE ? "uint" : "int", 8 * size);
  }
  if (kind != H5T_FLOAT) return "opaque";
  if (size == 2) return H5Tget_ebias(type) == 15 ? "float16" : "opaque";
  if (H5Tequal(type, H5T_IEEE_F32LE) > 0) return "float32";
  return H5Tequal(type, H5T_IEEE_F64LE) > 0 ? "float64" : "opaque";
}

/// A dataset's type and shape.
inline TensorInfo describe(hid_t dataset) {
  const Id type(H5Dget_type(dataset));
  const Id space(H5Dget_space(dataset));
  std::vector<hsize_t> extents(static_cast<std::size_t>(check(H5Sget_simple_extent_ndims(space))));
  check(H5Sget_simple_extent_dims(space, extents.data(), nullptr));
  if (H5Sget_simple_extent_type(space) == H5S_NULL) extents = {0};
  TensorInfo info;
  info.dtype = dtype_of(dataset, type);
  info.element_size = H5Tget_size(type);
  info.shape.assign(extents.begin(), extents.end());
  if (!has_sane_size(info)) throw Malformed(size_problem);
  return info;
}

}  // namespace uniquant::detail::hdf5
