"""The bundle's C functions, called on PyTorch's tensors and current stream."""

import ctypes
from functools import cache
from pathlib import Path

import torch


@cache
def library(name: str) -> ctypes.CDLL:
    return ctypes.CDLL(str(Path(__file__).absolute().with_name(f"lib{name}.so")))


def call(name: str, function: str, *arguments: str | int | torch.Tensor) -> None:
    """The function takes the stream last, and gives a status, which its library's `last_error` explains."""

    def converted(value: str | int | torch.Tensor) -> object:
        if isinstance(value, str):
            return value.encode()
        return ctypes.c_int64(value if isinstance(value, int) else value.data_ptr())

    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    if getattr(library(name), function)(*map(converted, arguments), stream) != 0:
        library(name).last_error.restype = ctypes.c_char_p
        raise RuntimeError(library(name).last_error().decode())


def tiles(kernel: str, specialized: bool) -> list[str]:
    """The names of the tiles that tuning tries, or of the hints that are swept."""
    name_of = library("ready_kernels").tiles_name
    name_of.restype = ctypes.c_char_p
    names: list[str] = []
    while name := name_of(kernel.encode(), specialized, len(names)):
        names.append(name.decode())
    return names
