"""ONNX's numbers for element types."""

from onnx import helper

from ..graph import cpp_type


def dtype_of(number: int) -> str:
    name = helper.tensor_dtype_to_np_dtype(number).name
    cpp_type(name)
    return name
