"""A Conan package that points to the system's copy of a dependency, for tests offline."""

from conan import ConanFile

LIBRARIES = {"hdf5": "hdf5_serial", "isa-l": "isal", "libarchive": "archive", "snappy": "snappy"}
HEADERS = {"eigen": "/usr/include/eigen3", "hdf5": "/usr/include/hdf5/serial"}


class StandIn(ConanFile):
    package_type = "header-library"

    def package_info(self):
        self.cpp_info.bindirs = self.cpp_info.libdirs = []
        self.cpp_info.includedirs = [HEADERS[self.name]] if self.name in HEADERS else []
        self.cpp_info.system_libs = [LIBRARIES[self.name]] if self.name in LIBRARIES else []
