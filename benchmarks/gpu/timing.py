"""Calling tirpp's kernels on PyTorch's tensors, and timing a call."""

import ctypes
from collections.abc import Callable
from pathlib import Path

import torch
import triton.testing

Call = Callable[[], object]

HERE = Path(__file__).parent


def native(function: Callable[..., int], *arguments: str | int | torch.Tensor) -> None:
    """Calls a C function whose last parameter is the stream, and whose result is a status."""

    def convert(value: str | int | torch.Tensor) -> object:
        if isinstance(value, str):
            return value.encode()
        return ctypes.c_int64(value if isinstance(value, int) else value.data_ptr())

    status = function(*map(convert, arguments), ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
    if status != 0:
        raise RuntimeError(f"{function.__name__} failed with status {status}")


def milliseconds(call: Call) -> float:
    """The median of Triton's `do_bench`, which uses events and flushes the L2 cache before every call."""
    return triton.testing.do_bench(call, warmup=5, rep=40, return_mode="median")
