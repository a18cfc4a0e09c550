"""Calls a tirpp kernel on PyTorch's tensors, with no copy: python3 swiglu.py path/to/libswiglu.so

Tensors on a GPU are worked on in PyTorch's current stream. With no GPU, the simulator takes those on the host.
"""

import ctypes
import sys

import torch
from torch.utils.dlpack import to_dlpack

library = ctypes.CDLL(sys.argv[1])
library.swiglu.argtypes = [ctypes.c_void_p] * 4
library.swiglu.restype = ctypes.c_char_p
pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.argtypes = [ctypes.py_object, ctypes.c_char_p]
pointer_in.restype = ctypes.c_void_p


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = torch.empty(gate.shape, dtype=gate.dtype, device=gate.device)
    stream = torch.cuda.current_stream(out.device).cuda_stream if out.is_cuda else None
    # The kernel only borrows the tensors, so the capsules stay PyTorch's to release.
    capsules = [to_dlpack(tensor) for tensor in (gate, up, out)]
    if error := library.swiglu(*(pointer_in(capsule, b"dltensor") for capsule in capsules), stream):
        raise RuntimeError(error.decode())
    return out


device = "cuda" if torch.cuda.is_available() else "cpu"
gate, up = torch.randn(64, 2000, device=device).chunk(2, dim=1)  # Two strided halves of one matrix.
torch.testing.assert_close(swiglu(gate, up), torch.nn.functional.silu(gate) * up)
print(f"swiglu agrees with PyTorch on {device}")
