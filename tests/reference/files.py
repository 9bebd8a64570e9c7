"""Files as NumPy and PyTorch write them."""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from dump_activations import dump


def write_arrays(folder: Path) -> None:
    counting = np.arange(12).reshape(2, 3, 2)
    for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"):
        np.save(folder / code, counting.astype(f"<{code}"))
        np.save(folder / f"big-{code}", counting.astype(f">{code}"))
    for version in (2, 3):
        with (folder / f"v{version}.npy").open("wb") as file:
            np.lib.format.write_array(file, counting, (version, 0))
    np.save(folder / "fortran", np.asfortranarray(counting, "f4"))
    np.save(folder / "scalar", 1.5)
    np.save(folder / "bool", [True, False, True])
    np.save(folder / "empty", np.zeros((0, 3), "f4"))
    np.save(folder / "large", 2**62 + 1)
    np.save(folder / "past-int64", np.uint64(2**63))
    np.save(folder / "complex", counting.astype("c8"))
    np.save(folder / "object", counting.astype(object))
    np.save(folder / "records", np.zeros(2, [("a", "f4"), ("b", "i4")]))
    np.savez(folder / "archive", counting)


def write_weights(folder: Path) -> None:
    table = torch.arange(8.0).reshape(4, 2)
    save_file({"embed.weight": table}, folder / "tied-embed")
    save_file({"head.weight": table}, folder / "tied-head")
    save_file({"embed.weight": table, "head.weight": table.clone()}, folder / "tied-both")
    save_file({"embed.weight": table, "head.weight": table + 1}, folder / "tied-differing")

    every: dict[str, torch.Tensor] = {}
    for name in ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float16", "bfloat16"):
        dtype = getattr(torch, name)
        bits = torch.arange(256**dtype.itemsize).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
        every |= {name: bits.view(dtype), f"{name} widened": bits.view(dtype).double()}
    save_file(every, folder / "types.safetensors")


def write(folder: Path, lenet: torch.nn.Module) -> None:
    write_arrays(folder)
    write_weights(folder)
    dump(lenet, folder / "lenet-activations.safetensors", torch.linspace(-9, 9, 2 * 784).sin().reshape(2, 1, 28, 28))
