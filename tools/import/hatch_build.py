"""Puts the library in the package, so that the project that it writes builds with no checkout."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LibraryHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source distribution has its copy already, and an editable install uses the checkout.
        if version == "editable" or (Path(self.root) / "tenon_import/library").exists():
            return
        for name in ("CMakeLists.txt", "LICENSE", "cmake", "include", "src"):
            build_data["force_include"][str(Path(self.root).parents[1] / name)] = f"tenon_import/library/{name}"
