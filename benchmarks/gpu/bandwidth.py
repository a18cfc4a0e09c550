"""Times the ready kernels beside a device copy, CUB, PyTorch and Triton, on the same tensors in one run.

Each result is checked against float64 before it is timed. Bandwidth counts each input and each output once.
"""

import argparse
import ctypes

import torch
import triton
import triton_kernels
from timing import HERE, Call, milliseconds, native

INPUT_BYTES = 256 << 20
ROW_LENGTHS = {
    "sum": [8192],
    "softmax": [128, 1024, 4096, 16384, 32000, 50257, 128256],
    "rms_norm": [128, 768, 4096, 8192],
    "transpose": [8192, 8191],
}
# Rounding to the type, and float's own errors.
TOLERANCES = {"float32": 1e-5, "float16": 1e-3, "bfloat16": 5e-3}


def with_torch(kernel: str, x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    if kernel == "sum":
        return x.sum(dtype=torch.promote_types(x.dtype, torch.float32)).view(1)
    if kernel == "softmax":
        return torch.softmax(x, 1)
    if kernel == "rms_norm":
        return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5)
    return x.t().contiguous()


def measure(kernel: str, dtype: str, m: int, n: int) -> dict[str, float]:
    """Each implementation's bandwidth, in GB/s."""
    x = torch.randn(m, n, device="cuda").add_(1).to(getattr(torch, dtype))
    weight = torch.randn(n, device="cuda").to(x.dtype)
    expected = with_torch(kernel, x.double(), weight.double())
    out = with_torch(kernel, x, weight)
    copy = torch.empty_like(x)

    def checked_time(name: str, call: Call) -> float:
        out.fill_(float("nan"))
        call()
        error = ((out.double() - expected).norm() / expected.norm()).item()
        # Weights as small as 1 / n are subnormal in float16.
        if not error <= TOLERANCES[str(out.dtype).removeprefix("torch.")] * (4 if n > 16384 else 1):
            raise RuntimeError(f"{name} is wrong for {kernel} {dtype} {m}x{n}: the relative error is {error}")
        return milliseconds(call)

    run_kernel = ctypes.CDLL(HERE / "libready_kernels.so").run_kernel
    times = {
        "tirpp": checked_time("tirpp", lambda: native(run_kernel, kernel, dtype, x, weight, out, m, n)),
        "PyTorch": milliseconds(lambda: with_torch(kernel, x, weight)),
        "Triton": min(checked_time("Triton", call) for call in triton_kernels.candidates(kernel, x, weight, out)),
    }
    if kernel == "sum":
        cub_sum = ctypes.CDLL(HERE / "libcub_sum.so").cub_sum
        space = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
        times["CUB"] = checked_time("CUB", lambda: native(cub_sum, dtype, x, out, x.numel(), space, space.nbytes))
    speeds = {name: (x.nbytes + out.nbytes) / time / 1e6 for name, time in times.items()}
    return speeds | {"copy": 2 * x.nbytes / milliseconds(lambda: copy.copy_(x)) / 1e6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", nargs="?", choices=ROW_LENGTHS, help="only this one")
    chosen = parser.parse_args().kernel
    peers = ["copy", "CUB", "PyTorch", "Triton"]
    print(f"{torch.cuda.get_device_name()}: tirpp's GB/s, and its speed as a multiple of each peer's")
    print(f"{'kernel':10}{'type':10}{'shape':>14}{'GB/s':>7}" + "".join(f"{peer:>9}" for peer in peers))
    for kernel in [chosen] if chosen else ROW_LENGTHS:
        for dtype in TOLERANCES:
            for n in ROW_LENGTHS[kernel]:
                m = triton.cdiv(INPUT_BYTES, n * getattr(torch, dtype).itemsize)
                speeds = measure(kernel, dtype, m, n)
                ratios = "".join(f"{speeds['tirpp'] / speeds[peer]:9.2f}" if peer in speeds else " " * 9 for peer in peers)
                print(f"{kernel:10}{dtype:10}{f'{m}x{n}':>14}{speeds['tirpp']:7.0f}{ratios}", flush=True)


if __name__ == "__main__":
    main()
