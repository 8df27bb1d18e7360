"""ggml's K-quants and NNCodec, each from arrays to their stored size and what comes back."""

import ctypes
import os
import sys
import time
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Weights = dict[str, Array]

GGML_TYPES = {"Q4_0": 2, "Q8_0": 8, "Q2_K": 10, "Q3_K": 11, "Q4_K": 12, "Q5_K": 13, "Q6_K": 14}


def ggml(values: Array, kind: str) -> tuple[int, Array]:
    """In stored order, padded to whole blocks, and without an importance matrix."""
    library = ctypes.CDLL(str(Path(os.environ["GGML_DIR"]) / "lib/libggml-base.so"))
    library.ggml_quantize_chunk.restype = ctypes.c_size_t
    padded = np.pad(values.ravel(), (0, -values.size % (256 if kind.endswith("K") else 32)))
    blocks, restored = np.empty(padded.nbytes, np.uint8), np.empty_like(padded)
    source, middle, target = (ctypes.c_void_p(a.ctypes.data) for a in (padded, blocks, restored))
    start, rows, count = (ctypes.c_int64(number) for number in (0, 1, padded.size))
    size = library.ggml_quantize_chunk(GGML_TYPES[kind], source, middle, start, rows, count, None)
    getattr(library, f"dequantize_row_q{kind[1:]}")(middle, target, count)
    return size, restored[: values.size].reshape(values.shape)


def nncodec() -> Any:
    """Its adapters for frameworks would import PyTorch and OpenCV, and are not used."""
    sys.modules.setdefault("nncodec.framework", MagicMock())
    from nncodec import nnc

    return nnc


def nnc_encode(weights: Weights, qp: int, tuned: bool, **more: bool) -> bytes:
    """With dependent quantization. The step doubles for each 64 of `qp`.

    `tuned` is its own choice of a step for each tensor.
    """
    options = {"qp": qp, "qp_density": 6, "opt_qp": tuned, "nonweight_qp": None, **more}
    return bytes(nncodec().compress(weights, os.devnull, return_bitstream=True, **options))


def nnc_decode(stream: bytes) -> Weights:
    return dict(nncodec().decompress(bytearray(stream)))


def nnc_step_within(weights: Weights, size: float, tuned: bool) -> int:
    """The finest `qp` that fits."""
    fine, coarse = -14 * 64, 2 * 64
    while coarse - fine > 1:
        qp = (fine + coarse) // 2
        fits = len(nnc_encode(weights, qp, tuned)) <= size
        fine, coarse = (fine, qp) if fits else (qp, coarse)
    return coarse


def nnc_speed(values: Array, qp: int) -> list[float]:
    """Encoding and decoding, in GB/s of floats, without its search for the coder's settings."""
    rounds = []
    for _ in range(3):
        start = time.perf_counter()
        stream = nnc_encode({"w.weight": values}, qp, False, param_opt=False)
        middle = time.perf_counter()
        nnc_decode(stream)
        rounds.append((middle - start, time.perf_counter() - middle))
    return [values.nbytes / seconds / 1e9 for seconds in np.min(rounds, axis=0)]
