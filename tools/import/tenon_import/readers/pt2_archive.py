"""The files inside what `torch.export.save` writes.

`torch.export.load` unpickles, and evaluates text from the file, so it is not used.
"""

import io
import json
import math
import sys
import zipfile
from typing import IO, Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from ..errors import MAX_BYTES, ModelError, printable
from ..graph import Array

MAX_JSON_BYTES = 512 << 20
SCHEMA = 8
DTYPE_NAMES = "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool bfloat16"
DTYPES = {number: getattr(torch, name) for number, name in enumerate(DTYPE_NAMES.split(), 1)}


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu()
    return tensor.view(torch.int16).numpy().view("bfloat16") if tensor.dtype == torch.bfloat16 else tensor.numpy()


def to_tensor(array: Array) -> torch.Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self.zip = zipfile.ZipFile(file)
        self.entries = {each.filename.partition("/")[2]: each for each in self.zip.infolist()}
        if sum(each.file_size for each in self.entries.values()) > MAX_BYTES:
            raise ModelError(f"unpacked, it is over the limit of {MAX_BYTES >> 30} GiB")
        if not {"models/model.json", "data/weights/model_weights_config.json"} <= set(self.entries):
            raise ModelError("it has no exported program; save one with torch.export.save, of PyTorch 2.10 or later")
        self.program: dict[str, Any] = self.parsed("models/model.json")
        if self.program["schema_version"]["major"] != SCHEMA or self.read("byteorder").decode() != sys.byteorder:
            raise ModelError(f"its version or byte order is unknown; export it again with PyTorch {torch.__version__}")
        self.tensors: dict[str, torch.Tensor] = {}
        # Tensors that are one have the same place.
        self.places: dict[str, object] = {}
        for kind in ("weights", "constants"):
            self.load_tensors(f"data/{kind}", self.parsed(f"data/{kind}/model_{kind}_config.json")["config"])

    def read(self, name: str) -> bytes:
        return self.zip.read(self.entries[name])

    def parsed(self, name: str) -> Any:
        if self.entries[name].file_size > MAX_JSON_BYTES:
            raise ModelError(f"its {name} is over the limit of {MAX_JSON_BYTES >> 20} MiB")
        return json.loads(self.read(name))

    def load_tensors(self, folder: str, listed: dict[str, Any]) -> None:
        storages: dict[str, torch.Tensor] = {}
        for name, entry in listed.items():
            if entry["use_pickle"]:
                raise ModelError(f"{printable(name)} is pickled, and loading it could run code; use plain tensors")
            meta, path = entry["tensor_meta"], f"{folder}/{entry['path_name']}"
            shape, strides = (tuple(each["as_int"] for each in meta[key]) for key in ("sizes", "strides"))
            dtype, offset = DTYPES[meta["dtype"]], meta["storage_offset"]["as_int"]
            if math.prod(shape) * dtype.itemsize > MAX_BYTES:
                raise ModelError(f"{printable(name)} is over the limit of {MAX_BYTES >> 30} GiB")
            if path not in storages:
                storages[path] = torch.from_numpy(np.frombuffer(bytearray(self.read(path)), np.uint8))
            whole = storages[path].view(dtype) if 0 not in shape else torch.empty(0, dtype=dtype)
            self.tensors[name] = whole.as_strided(shape, strides, offset)
            self.places[name] = path, dtype, shape, strides, offset

    def saved_inputs(self) -> list[Array]:
        """None are given if they hold more than tensors and plain containers."""
        try:
            saved = torch.load(io.BytesIO(self.read("data/sample_inputs/model.pt")), "cpu", weights_only=True)
        except Exception:
            return []
        return [to_array(each) for each in tree_leaves(saved) if isinstance(each, torch.Tensor)]
