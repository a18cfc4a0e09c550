"""The worker under the emulator. This file is all that a rehearsal replaces in it.

PyTorch needs the CUDA runtime, which the emulator cannot serve. So its tensors are the host's, over the emulator's
managed memory, and its own operations run on the CPU. tirpp's kernels and Triton's are compiled and launched as ever,
but loaded as PTX. The clock is the host's.
"""

import ctypes
import math
import time
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from triton.compiler import CompiledKernel

import worker

driver = ctypes.CDLL("libcuda.so.1")
host_empty = torch.empty
load_kernel = CompiledKernel._init_handles


def ask(function: str, *arguments: object) -> None:
    if status := getattr(driver, function)(*arguments):
        raise RuntimeError(f"{function} failed with the status {status}")


def attribute(number: int) -> int:
    value = ctypes.c_int()
    ask("cuDeviceGetAttribute", ctypes.byref(value), number, 0)
    return value.value


def synchronize() -> None:
    ask("cuCtxSynchronize")


def empty(*sizes: Any, **options: Any) -> torch.Tensor:
    """The memory lasts as long as the process."""
    if options.get("device") != "cuda":
        return host_empty(*sizes, **options)
    (shape,), dtype = sizes, options["dtype"]
    size, address, attach_global = math.prod(shape) * dtype.itemsize, ctypes.c_uint64(), 1
    ask("cuMemAllocManaged", ctypes.byref(address), ctypes.c_size_t(size), attach_global)
    return torch.frombuffer((ctypes.c_char * size).from_address(address.value), dtype=dtype).view(shape)


class Event:
    def __init__(self, enable_timing: bool) -> None:
        self.seconds = math.nan

    def record(self) -> None:
        synchronize()
        self.seconds = time.perf_counter()

    def query(self) -> bool:
        return False

    def elapsed_time(self, later: "Event") -> float:
        return (later.seconds - self.seconds) * 1e3


def load_ptx(kernel: Any) -> None:
    kernel.kernel = kernel.asm["ptx"].encode()
    load_kernel(kernel)


def main() -> None:
    context = ctypes.c_void_p()
    ask("cuInit", 0)
    ask("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    ask("cuCtxSetCurrent", context)
    multiprocessors, major, minor = map(attribute, (16, 75, 76))
    properties = SimpleNamespace(name="the emulator", multi_processor_count=multiprocessors, L2_cache_size=1 << 10)
    torch.set_num_threads(1)
    with (
        patch.multiple(
            torch.cuda,
            is_available=lambda: True,
            current_device=lambda: 0,
            current_stream=lambda: SimpleNamespace(cuda_stream=0),
            get_device_capability=lambda device=0: (major, minor),
            get_device_properties=lambda device: properties,
            synchronize=synchronize,
            Event=Event,
            _sleep=lambda cycles: None,
        ),
        patch("torch._C._cuda_getCurrentRawStream", lambda device: 0),
        patch("torch.empty", empty),
        patch.object(CompiledKernel, "_init_handles", load_ptx),
    ):
        worker.serve(rounds=2)


if __name__ == "__main__":
    main()
