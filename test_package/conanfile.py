"""Builds and runs the consumer in this folder. scripts/check-packages does so in other ways."""

from pathlib import Path

from conan import ConanFile
from conan.tools.build import can_run
from conan.tools.cmake import CMake, cmake_layout


class Consumer(ConanFile):
    settings = ("os", "arch", "compiler", "build_type")
    generators = ("CMakeDeps", "CMakeToolchain")

    def requirements(self) -> None:
        self.requires(self.tested_reference_str)

    def layout(self) -> None:
        cmake_layout(self)

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure({"MODEL": Path(self.recipe_folder, "../examples/fashion.keras")})
        cmake.build()

    def test(self) -> None:
        if can_run(self):
            self.run("ctest --output-on-failure --no-tests=error", env="conanrun")
