"""The command `tenon-import`."""

import argparse
import sys

from . import ModelError, convert_file


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tenon-import", description="Writes a C++ header for a model, its weights, and a project that checks them."
    )
    parser.add_argument("model", metavar="MODEL", help="a .pt2 file from torch.export.save, or an .onnx file")
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder to write to")
    parser.add_argument("--name", help="of the struct and the files; by default that of MODEL")
    parser.add_argument("--inputs", metavar="FILE.npz", action="append", default=[], help="an example; may be repeated")
    parser.add_argument("--check", action="store_true", help="build the project, and compare with the source's outputs")
    parser.add_argument("--force", action="store_true", help="overwrite files that have been edited")
    try:
        print(f"wrote {convert_file(**vars(parser.parse_args()))}")
    except ModelError as failure:
        print(f"tenon-import: {failure}", file=sys.stderr)
        return 1
    return 0
