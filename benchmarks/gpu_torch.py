"""Times torch.compile of the default format's arithmetic, as benchmarks/gpu.cu times ours."""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import torch

PACK = 32


def quantize(values: torch.Tensor, bits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """With less to do than ours: no checks for NaN or extreme scales, and Inductor's division."""
    packs = values.view(-1, PACK).float()
    below, above = -packs.amin(1, keepdim=True), packs.amax(1, keepdim=True)
    half = 1 << (bits - 1)
    scales = (torch.where(above > below, -above, below) / half).bfloat16()
    divisors = torch.where(scales == 0, 1, scales.float())
    codes = (packs / divisors).round().clamp(-half, half - 1).to(torch.int8)
    if bits == 4:
        codes = (codes[:, 0::2] & 15) | (codes[:, 1::2] << 4)
    return codes, scales


def dequantize(
    codes: torch.Tensor, scales: torch.Tensor, bits: int, to: torch.dtype
) -> torch.Tensor:
    if bits == 4:
        codes = torch.stack((codes << 4 >> 4, codes >> 4), 2).view(-1, PACK)
    return (codes.float() * scales.float()).to(to)


def microseconds(call: Callable[[], object], calls: int) -> float:
    """The median over replays of a graph."""
    call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    times: list[float] = []
    for _ in range(11):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end) / calls)
    return statistics.median(times)


def run(mebibytes: int) -> None:
    calls = 50 if mebibytes < 64 else 4
    source = torch.randn(mebibytes << 18, device="cuda")
    copy = microseconds(partial(torch.empty_like(source).copy_, source), calls)
    limit = 2 * source.nbytes / copy
    print(f"\ntorch.compile, {mebibytes} MiB of values. A copy takes {copy:.1f} us.")
    for dtype in (torch.float32, torch.bfloat16):
        values = torch.randn((mebibytes << 20) // dtype.itemsize, device="cuda", dtype=dtype)
        for bits in (4, 8):
            torch.compiler.reset()
            encode = partial(torch.compile(quantize, dynamic=False), values, bits)
            codes, scales = encode()
            decode = partial(torch.compile(dequantize, dynamic=False), codes, scales, bits, dtype)
            moved = values.nbytes + codes.nbytes + scales.nbytes
            times = [microseconds(call, calls) for call in (encode, decode)]
            cells = "".join(f" {time:9.1f} us {moved / time / limit:5.0%}" for time in times)
            print(f"{f'{dtype} values: {bits} bits':34}{cells}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mebibytes", type=int, nargs="*", default=[1024, 1])
    for size in parser.parse_args().mebibytes:
        run(size)
