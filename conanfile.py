"""The Conan 2 recipe. Each option brings a component and its dependencies."""

from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy

CONTAINER = ["rapidjson", "xxhash", "libarchive"]
TENSORFLOW = [*CONTAINER, "snappy", "protozero", "isa-l"]
NEEDS = {
    "xtensor": ["xtensor"],
    "config": ["rapidjson"],
    "inference": CONTAINER,
    "safetensors": CONTAINER,
    "xgboost": CONTAINER,
    "keras": [*CONTAINER, "hdf5"],
    "tensorflow": TENSORFLOW,
    "model": [*TENSORFLOW, "hdf5"],
    "cuda": [],  # the system's toolkit
}
VERSIONS = {
    "eigen": "[>=3.4.0 <6]",
    "hdf5": "[>=1.10.3 <3]",
    "isa-l": "[>=2.30 <3]",
    "libarchive": "[>=3.6 <4]",
    "protozero": "[>=1.7 <2]",
    "rapidjson": "cci.20230929",
    "snappy": "[>=1.1.9 <2]",
    "xtensor": "[>=0.24 <1]",
    "xxhash": "[>=0.8.1 <1]",
}


class Uniquant(ConanFile):
    name = "uniquant"
    version = "0.1.0"
    description = "Header-only C++20 quantization for CPUs and CUDA, and small files for models"
    license = "MIT"
    package_type = "header-library"
    # Conan replaces these two with objects of its own.
    settings: Any = ("os", "compiler")
    options: Any = dict.fromkeys(NEEDS, (True, False))
    default_options = dict.fromkeys(NEEDS, False)
    exports_sources = ("include/*", "LICENSE")
    no_copy_source = True

    def _packages(self) -> set[str]:
        return {"eigen"}.union(*(NEEDS[name] for name in NEEDS if self.options.get_safe(name)))

    def requirements(self) -> None:
        for name in sorted(self._packages()):
            self.requires(f"{name}/{VERSIONS[name]}", transitive_headers=True, transitive_libs=True)

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def package_id(self) -> None:
        self.info.clear()

    def package(self) -> None:
        copy(self, "include/*", self.source_folder, self.package_folder)
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self) -> None:
        self.cpp_info.set_property("cmake_target_name", "uniquant::all")
        packages = self._packages()
        for name, needs in {"uniquant": ["eigen"], **NEEDS}.items():
            if not packages.issuperset(needs):
                continue
            component = self.cpp_info.components[name]
            component.bindirs = component.libdirs = []
            component.requires = [f"{need}::{need}" for need in needs]
            if name != "uniquant":
                component.requires.append("uniquant")
            elif self.settings.os == "Linux":
                component.system_libs = ["pthread"]
