"""Opens the programs of a library that was built around bridge.hpp, on PyTorch's tensors."""

import ctypes
import functools
from collections.abc import Sequence
from pathlib import Path

import torch

CPP_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.float16: "float16",
    torch.bfloat16: "bfloat16",
    torch.int64: "std::int64_t",
    torch.int32: "std::int32_t",
    torch.int8: "std::int8_t",
    torch.uint8: "std::uint8_t",
    torch.bool: "bool",
}
WHOLE = {1: torch.int8, 4: torch.int32, 8: torch.int64}


def argument(place: int, dtype: torch.dtype, extents: Sequence[object]) -> str:
    """The C++ view of one of an opener's `arrays`."""
    return f"operand<const {CPP_TYPES[dtype]}, shape<{', '.join(map(str, extents))}>>::over(arrays[{place}])"


def opener(name: str, program: str, arguments: Sequence[str]) -> str:
    body = f"return bridge::bind({program}, arrays + {len(arguments)}, {', '.join(arguments)});"
    return f'add("{name}", [](array* arrays, [[maybe_unused]] const char* weights) {{ {body} }})'


def write_source(path: Path, includes: Sequence[object], openers: Sequence[str]) -> None:
    """A file that would stay the same is left alone, so that it isn't built again."""
    text = "".join(f'#include "{each}"\n' for each in includes)
    text += "namespace bridge {\n[[maybe_unused]] static const bool added[] = {\n" + ",\n".join(openers) + "};\n}\n"
    if not path.exists() or path.read_text() != text:
        path.write_text(text)


class Array(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("element_size", ctypes.c_int64),
        ("extents", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    )


@functools.cache
def library_at(path: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(path.resolve()))
    for function in (library.bridge_open, library.bridge_prepare, library.bridge_run, library.bridge_measure):
        function.restype = ctypes.c_char_p
    return library


def answer(reply: bytes) -> str:
    if reply.startswith(b"!"):
        raise RuntimeError(reply[1:].decode())
    return reply.decode()


class Program:
    """Its `results` have the shapes and layouts of `like`, but Tenon's element types."""

    def __init__(
        self, library: Path, name: str, inputs: Sequence[torch.Tensor], like: Sequence[torch.Tensor], weights: str = ""
    ) -> None:
        self.library = library_at(library)
        self.inputs = inputs
        self.handle = ctypes.c_void_p()
        layouts = [torch.empty_like(each, device="meta") for each in like]
        room = [torch.empty(max(each.numel(), 1), dtype=torch.int64, device=inputs[0].device) for each in like]
        pairs = zip([*inputs, *room], [*inputs, *layouts], strict=True)
        arrays = (Array * (len(inputs) + len(like)))(
            *(Array(a.data_ptr(), 0, tuple(b.shape), b.stride()) for a, b in pairs)
        )
        answer(self.library.bridge_open(name.encode(), arrays, weights.encode(), ctypes.byref(self.handle)))
        self.results = []
        for memory, layout, array in zip(room, layouts, arrays[len(inputs) :], strict=True):
            dtype = layout.dtype
            if dtype.itemsize != array.element_size:
                dtype = torch.float32 if dtype.is_floating_point else WHOLE[array.element_size]
            self.results.append(memory.view(dtype).as_strided(layout.shape, layout.stride()))

    def prepare(self) -> None:
        answer(self.library.bridge_prepare(self.handle))

    def __call__(self, count: int = 1) -> None:
        answer(self.library.bridge_run(self.handle, count))

    def measure(self) -> str:
        return answer(self.library.bridge_measure(self.handle))

    def __del__(self) -> None:
        self.library.bridge_close(self.handle)
