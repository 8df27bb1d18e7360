#pragma once

// Lets HDF5 work on part of a ZIP file, and on a sparse file in memory.
//
// The library's own drivers cannot. They would need a temporary file, and after a failed write to
// one (a full disk), HDF5 1.10 crashes the process at exit.

#include <hdf5.h>
#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

#include <cstdint>
#include <new>

#include "uniquant/adapters/hdf5/library.hpp"
#include "uniquant/adapters/hdf5/storage.hpp"

namespace uniquant::detail::hdf5 {

/// A virtual file driver over `Storage`, which must outlive the files.
class Driver {
 public:
  [[nodiscard]] Id open(Storage& storage) const {
    return Id(H5Fopen("source", H5F_ACC_RDONLY, access_to(storage)));
  }

  [[nodiscard]] Id create(Storage& storage) const {
    return Id(H5Fcreate("skeleton", H5F_ACC_TRUNC, timeless(H5P_FILE_CREATE), access_to(storage)));
  }

 private:
  struct Handle : H5FD_t {
    Storage* storage;
    haddr_t allocated;
  };

  static Handle& handle_of(H5FD_t* file) { return *static_cast<Handle*>(file); }
  static const Handle& handle_of(const H5FD_t* file) { return *static_cast<const Handle*>(file); }

  template <std::invocable Action>
  static herr_t status_of(const Action& action) noexcept {
    try {
      action();
      return 0;
    } catch (...) {
      return -1;
    }
  }

  static H5FD_class_t definition() {
    H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
    driver.version = H5FD_CLASS_VERSION;
    driver.value = H5_VFD_RESERVED + 117;  // in the range for unregistered drivers
#endif
    driver.name = "uniquant";
    driver.maxaddr = max_size;
    driver.fc_degree = H5F_CLOSE_WEAK;
    driver.fapl_size = sizeof(void*);
    driver.open = [](const char*, unsigned, hid_t access, haddr_t) -> H5FD_t* {
      return new (std::nothrow)
          Handle{{}, *static_cast<Storage* const*>(H5Pget_driver_info(access)), 0};
    };
    driver.close = [](H5FD_t* file) {
      delete &handle_of(file);
      return 0;
    };
    driver.query = [](const H5FD_t*, unsigned long* features) {  // NOLINT(google-runtime-int)
      *features = H5FD_FEAT_ACCUMULATE_METADATA | H5FD_FEAT_DATA_SIEVE;
      return 0;
    };
    driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) { return handle_of(file).allocated; };
    driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) {
      handle_of(file).allocated = end;
      return 0;
    };
    driver.get_eof = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
      return handle_of(file).storage->size;
    };
    driver.truncate = [](H5FD_t* file, hid_t, hbool_t) {
      handle_of(file).storage->size = handle_of(file).allocated;
      return 0;
    };
    driver.read = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, std::size_t size, void* to) {
      return status_of(
          [&] { handle_of(file).storage->read(offset, {static_cast<std::uint8_t*>(to), size}); });
    };
    driver.write = [](H5FD_t* file, H5FD_mem_t, hid_t, haddr_t offset, std::size_t size,
                      const void* from) {
      return status_of([&] {
        handle_of(file).storage->write(offset, {static_cast<const std::uint8_t*>(from), size});
      });
    };
    return driver;
  }

  [[nodiscard]] Id access_to(Storage& storage) const {
    Id access(H5Pcreate(H5P_FILE_ACCESS));
    Storage* const address = &storage;
    check(H5Pset_driver(access, id_, static_cast<const void*>(&address)));
    // The cache counts an object's size in the file. In memory it takes many times as much.
    // Objects are visited once, so it is to grow only for the long name list of a large group.
    H5AC_cache_config_t cache{};
    cache.version = H5AC__CURR_CACHE_CONFIG_VERSION;
    check(H5Pget_mdc_config(access, &cache));
    cache.set_initial_size = true;
    cache.initial_size = cache.min_size = std::size_t{512} << 10;
    cache.incr_mode = H5C_incr__off;
    cache.decr_mode = H5C_decr__off;
    check(H5Pset_mdc_config(access, &cache));
    return access;
  }

  H5FD_class_t definition_ = definition();
  Id id_{H5FDregister(&definition_)};
};

}  // namespace uniquant::detail::hdf5
