"""Times gemm beside cuBLAS and Triton, and attention beside PyTorch's back ends and Triton, in bf16 on random data.

Each result is checked against float32 before it is timed. Besides the tiles that tirpp chooses, it sweeps those that
tuning tries. A GPU slows as it warms, so the chosen tiles and their peers then alternate, and each gets its median.
"""

import argparse
import ctypes
import statistics
from functools import partial

import torch
import triton_tensor_cores
from timing import HERE, Call, milliseconds, native
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

# m, n, k and whether b is transposed: the squares, a skinny shape, a ragged one, and one that is not even aligned.
PRODUCTS = [(s, s, s, t) for s in (4096, 8192) for t in (1, 0)] + [(64, 8192, 8192, 1), (4000, 5000, 3000, 0), (2047, 2049, 2051, 0)]
LENGTHS = [2048, 4096, 8192, 16384]
TOKENS, HEADS, HEAD_SIZE = 16384, 16, 128
CHOSEN = -1


def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(HERE / "libready_kernels.so")
    loaded.tiles_name.restype = ctypes.c_char_p
    return loaded


def swept(kernel: str, specialized: bool) -> list[str]:
    names: list[str] = []
    while name := library().tiles_name(kernel.encode(), specialized, len(names)):
        names.append(name.decode())
    return names


def is_hopper() -> bool:
    return torch.cuda.get_device_capability() == (9, 0)


def checked(name: str, call: Call, out: torch.Tensor, expected: torch.Tensor) -> Call:
    """Two roundings to bf16 are the most that any of them makes. `expected` is for the start of `out`."""
    out.fill_(float("nan"))
    call()
    found = out.flatten()[: expected.numel()].float()
    error = ((found - expected.flatten()).norm() / expected.norm()).item()
    if not error <= 2**-7 or out.isnan().any():
        raise RuntimeError(f"{name} is wrong: the relative error is {error}")
    return call


def fastest(calls: dict[str, Call]) -> tuple[str, Call]:
    return min(calls.items(), key=lambda named: milliseconds(named[1]))


def report(title: str, flops: float, chosen: Call, sweep: dict[str, Call], peers: dict[str, Call]) -> None:
    tflops = lambda time: flops / time / 1e9
    times = {name: milliseconds(call) for name, call in sweep.items()}
    calls = {"tirpp": chosen, "tuned": sweep[min(times, key=times.get)]} | peers
    rounds = [{name: milliseconds(call) for name, call in calls.items()} for _ in range(3)]
    median = {name: statistics.median(each[name] for each in rounds) for name in calls}
    ratios = "".join(f", {median[peer] / median['tirpp']:.2f} of {peer}" for peer in calls if peer != "tirpp")
    print(f"{title}: {tflops(median['tirpp']):.0f} TFLOP/s{ratios}")
    print("".join(f"    {tflops(time):5.0f} {name}\n" for name, time in times.items()), end="", flush=True)


def gemm(m: int, n: int, k: int, transposed: int) -> None:
    a = torch.randn(m, k, device="cuda").bfloat16()
    stored = torch.randn((n, k) if transposed else (k, n), device="cuda").bfloat16()
    b = stored.t() if transposed else stored
    c = a.new_empty(m, n)
    check = partial(checked, out=c, expected=a.float() @ b.float())
    aligned = n % 8 == 0 and k % 8 == 0
    specialized = is_hopper() and aligned
    ours = lambda tiles: partial(native, library().run_gemm, a, stored, c, m, n, k, transposed, int(specialized), tiles)
    sweep = {name: check(name, ours(i)) for i, name in enumerate(swept("gemm", specialized))}
    tritons = {name: check(name, call) for name, call in triton_tensor_cores.gemms(a, stored, c, transposed, specialized).items()}
    peers = {"cuBLAS": check("cuBLAS", lambda: torch.mm(a, b, out=c)), "Triton": fastest(tritons)[1]}
    report(f"gemm {m}x{n}x{k}{' transposed' if transposed else ''}", 2 * m * n * k, check("tirpp", ours(CHOSEN)), sweep, peers)


def attention(length: int, causal: bool) -> None:
    batch = TOKENS // length
    q, k, v = (torch.randn(batch, HEADS, length, HEAD_SIZE, device="cuda").bfloat16() for _ in range(3))
    out = torch.empty_like(q)

    def with_torch(backend: SDPBackend, *inputs: torch.Tensor) -> torch.Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(*inputs, is_causal=causal)

    check = partial(checked, out=out, expected=with_torch(SDPBackend.MATH, *(x[:1, :1].float() for x in (q, k, v))))
    ours = lambda tiles: partial(
        native, library().run_attention, q, k, v, out, batch, HEADS, length, HEAD_SIZE, int(causal), int(is_hopper()), tiles
    )
    sweep = {name: check(name, ours(i)) for i, name in enumerate(swept("attention", is_hopper()))}
    backends = {}
    for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        try:
            with_torch(backend, q, k, v)
            backends[f"PyTorch's {backend.name}"] = partial(with_torch, backend, q, k, v)
        except RuntimeError:
            print(f"this PyTorch has no {backend.name} here")
    tritons = {name: check(name, call) for name, call in triton_tensor_cores.attentions(q, k, v, out, causal).items()}
    peers = dict([fastest(backends), ("Triton", fastest(tritons)[1])])
    flops = (2 if causal else 4) * batch * HEADS * length * length * HEAD_SIZE
    report(f"attention {batch}x{HEADS}x{length}{' causal' if causal else ''}", flops, check("tirpp", ours(CHOSEN)), sweep, peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", nargs="?", choices=["gemm", "attention"], help="only this one")
    chosen = parser.parse_args().kernel
    print(f"{torch.cuda.get_device_name()}: tirpp's speed, as a multiple of each peer's, and then the sweep's")
    for shape in PRODUCTS if chosen != "attention" else []:
        gemm(*shape)
    for length in LENGTHS if chosen != "gemm" else []:
        for causal in (False, True):
            attention(length, causal)


if __name__ == "__main__":
    main()
