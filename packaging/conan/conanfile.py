"""Tenon for Conan 2: `conan create packaging/conan`, and for the compiled runtime `-o "&:compiled=True"`."""

import re
from pathlib import Path
from typing import ClassVar

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, cmake_layout
from conan.tools.files import copy


class Tenon(ConanFile):  # type: ignore[misc]
    name = "tenon"
    description = "Tensors and neural networks whose shapes the compiler checks"
    license = "MIT"
    settings = ("os", "arch", "compiler", "build_type")
    options: ClassVar = {"compiled": [True, False]}
    default_options: ClassVar = {"compiled": False}
    generators = ("CMakeDeps", "CMakeToolchain")

    def set_version(self) -> None:
        header = Path(self.recipe_folder, "../../include/dsl/core/version.hpp").read_text()
        self.version = ".".join(re.findall(r"^#define \w+ (\d+)", header, re.MULTILINE))

    def export_sources(self) -> None:
        root = Path(self.recipe_folder, "../..").resolve()
        for pattern in ("CMakeLists.txt", "LICENSE", "cmake/*", "include/*", "src/*"):
            copy(self, pattern, root, self.export_sources_folder, excludes="build/*")

    def configure(self) -> None:
        self.package_type = "static-library" if self.option("compiled") else "header-library"

    def requirements(self) -> None:
        for reference in ("eigen/[>=3.4 <6]", "boost/[>=1.74]", "nlohmann_json/[>=3.11]"):
            self.requires(reference, transitive_headers=True)

    def validate(self) -> None:
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        cmake_layout(self)

    def package_id(self) -> None:
        if not self.info.options.compiled:
            self.info.clear()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure({"TENON_COMPILED": "ON" if self.option("compiled") else "OFF"})
        cmake.build()

    def package(self) -> None:
        CMake(self).install()

    def package_info(self) -> None:
        # Tenon's own file for find_package knows each compiler's flags, and finds CUDA and MPI where they are wanted.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["share/cmake/tenon"]
        self.cpp_info.includedirs = ["include/tenon"]
        self.cpp_info.bindirs = []
        self.cpp_info.libdirs = ["lib"] if self.option("compiled") else []
        if self.option("compiled"):
            self.cpp_info.libs = ["tenon"]
            self.cpp_info.defines = ["TENON_COMPILED"]

    def option(self, name: str) -> bool:
        return bool(getattr(self.options, name))
