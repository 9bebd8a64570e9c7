"""Builds and runs the checks that the importer writes: many in one program, with the compiled runtime."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilers import HOST_WARNINGS, INCLUDES, cuda_flags, output_of, run


class Checker:
    def __init__(self, runtime: Path, folder: Path, on_gpu: bool = False) -> None:
        """`runtime` is a build folder that has the compiled runtime."""
        self.folder = folder
        self.flags = ["g++", "-std=c++20", *HOST_WARNINGS, *INCLUDES, "-DTENON_COMPILED"]
        self.libraries: list[object] = [runtime / ("libtenon_cudnn.a" if on_gpu else "libtenon.a")]
        if on_gpu:
            self.flags += [str(each) for each in cuda_flags() if not str(each).lower().startswith("-l")]
            self.libraries += cuda_flags()
        self.header = folder / f"first_{on_gpu}.hpp"
        self.header.write_text("#include <dsl/io.hpp>\n#include <iostream>\n#include <tenon.hpp>\n")
        subprocess.run([*self.flags, "-x", "c++-header", self.header], check=True)

    def build(self, source: Path) -> subprocess.CompletedProcess[str]:
        return run(*self.flags, "-include", self.header, source, *self.libraries, "-o", source.with_suffix(""))

    def run_together(self, names: list[str]) -> dict[str, str]:
        source = self.folder / f"all_from_{names[0]}.cpp"
        parts = [f'#define main main_{name}\n#include "{name}_check.cpp"\n#undef main\n' for name in names]
        calls = [f'if (v[2] == std::string("{name}")) return main_{name}(c, v);' for name in names]
        source.write_text("".join(parts) + f"int main(int c, char** v) {{ {' '.join(calls)} }}\n")
        built = self.build(source)
        if built.returncode != 0:
            errors = "\n".join(re.findall(r"(?:error|undefined).*", built.stderr)[:3])
            if len(names) == 1:
                return {names[0]: f"it doesn't build: {errors}"}
            blamed = [name for name in names if re.search(rf"\b{name}(\.hpp|_check\.cpp):", built.stderr)]
            rest = [name for name in names if name not in blamed]
            groups = [*([each] for each in blamed), rest] if blamed else [names[::2], names[1::2]]
            return {name: said for group in groups if group for name, said in self.run_together(group).items()}
        results = {name: run(source.with_suffix(""), self.folder, name) for name in names}
        source.with_suffix("").unlink()
        return {
            name: "" if each.returncode == 0 else f"{each.stdout}{each.stderr}status {each.returncode}"
            for name, each in results.items()
        }

    def complaints(self, names: list[str], together: int = 100) -> dict[str, str]:
        """For each model whose check fails, what that says."""
        groups = [names[start : start + together] for start in range(0, len(names), together)]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return {name: said for each in pool.map(self.run_together, groups) for name, said in each.items() if said}

    def other_uses(self, name: str) -> list[float]:
        """What uses.hpp prints, for the first example of the check."""
        call = re.search(r"agrees\(run\((.*)\)\) &&", (self.folder / f"{name}_check.cpp").read_text(), re.DOTALL)
        assert call is not None
        source = self.folder / f"{name}_uses.cpp"
        source.write_text(f"""
            #include "{Path(__file__).with_name("uses.hpp")}"
            #include "{name}.hpp"
            #include "tenon-check.hpp"
            int main() {{
              struct {name} model;
              tenon::load(model, "{name}.safetensors");
              const tenon_check::example saved{{"{name}.examples.safetensors", "example1", 0}};
              uses::print_all(model, {call[1]});
              tenon::save(model, "{name}.tuned.safetensors");
            }}""")
        built = self.build(source)
        assert built.returncode == 0, built.stderr[:5000]
        return list(map(float, output_of(source.with_suffix(""), cwd=self.folder).split()))
