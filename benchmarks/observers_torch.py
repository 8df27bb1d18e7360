"""PyTorch's observers and row-wise quantizer on one thread, at the sizes of kernels.cpp."""

import timeit
from functools import partial

import torch
from torch.ao.quantization import observer

torch.set_num_threads(1)
for size, count in (("256 KiB", 1 << 16), ("256 MiB", 1 << 26)):
    values = torch.randn(count // 4096, 4096)
    for name, call in (
        ("MinMaxObserver", observer.MinMaxObserver()),
        ("HistogramObserver", observer.HistogramObserver()),
        ("row-wise 8 bits", torch.ops.quantized.embedding_bag_byte_prepack),
    ):
        best = min(timeit.repeat(partial(call, values), number=1, repeat=7))
        print(f"| PyTorch {name}/{size} | {values.nbytes / best / 1e9:.1f} | |")
