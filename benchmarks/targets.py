"""Size targets beside ggml and NNCodec: on single tensors, and on Fashion-MNIST models."""

import argparse
import gzip
import itertools
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import matplotlib.pyplot as plt
import numpy as np
import peers
from peers import Array, Weights

DATA = Path("/usr/share/datasets/fashion-mnist")
SIZES = (2.5, 3, 3.5, 4.5, 6)
METHODS = ("uniquant", "NNCodec", "NNCodec, tuned", "ggml")

# Bits per parameter, accuracy in percent, and KL divergence in thousandths of a nat.
Point = tuple[float, float, float]


def sqnr(before: Array, after: Array) -> str:
    return f"{-10 * np.log10(np.mean((before - after) ** 2) / np.mean(before**2)):.2f} dB"


def compare_tensors(program: Path, scratch: Path) -> None:
    random = np.random.default_rng(0)
    normal, student = random.normal(size=(2048, 2048)), random.standard_t(5, (2048, 2048))
    print("| Values | Bits | uniquant | NNCodec | ggml | Encode, GB/s | Decode, GB/s |")
    for name, wide, bits, kind in (
        ("Normal", normal, 4.5, "Q4_K"),
        ("Student t(5)", student, 4.5, "Q4_K"),
        ("Normal", normal, 2.63, "Q2_K"),
    ):
        values = wide.astype(np.float32)
        values.tofile(scratch / "values")
        part = values[:256]
        qp = peers.nnc_step_within({"w.weight": part}, bits * part.size / 8, False)
        theirs = peers.nnc_decode(peers.nnc_encode({"w.weight": part}, qp, False))["w.weight"]
        rivals = peers.nnc_speed(part, qp)
        output = subprocess.check_output([program, scratch / "values", str(bits)])
        _, ours, *speeds = map(float, output.split())
        cells = [f"{ours:.2f} dB", sqnr(part, theirs), sqnr(values, peers.ggml(values, kind)[1])]
        cells += [f"{a:.2f} ({a / b:.0f} x)" for a, b in zip(speeds, rivals, strict=True)]
        print(f"| {name} | {bits} |", " | ".join(cells), "|", flush=True)


def ggml_mixes(kernels: Weights, size: float) -> Iterator[tuple[int, Weights]]:
    """The fullest three that fit: one type for small kernels, and two neighbours for the rest."""
    kinds = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "Q8_0"]
    coded = {(name, k): peers.ggml(values, k) for name, values in kernels.items() for k in kinds}
    limits = {values.size for values in kernels.values()}
    mixes = {}
    for (coarse, fine), small, limit in itertools.product(itertools.pairwise(kinds), kinds, limits):
        if kinds.index(small) < kinds.index(fine):
            continue
        mix = {
            name: coded[name, small if w.size < 4096 else fine if w.size < limit else coarse]
            for name, w in kernels.items()
        }
        if (total := sum(own for own, _ in mix.values())) <= size:
            mixes[total] = {name: values for name, (_, values) in mix.items()}
    for total in sorted(mixes)[-3:]:
        yield total, mixes[total]


def compare_model(uniquant: Path, source: Path, scratch: Path) -> dict[tuple[str, float], Point]:
    """The peers pay for the model's structure what we do, and hold its vectors as halves."""
    images = gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28).astype(np.float32)
    y = np.frombuffer(gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes()), "u1")[8:]
    model = keras.saving.load_model(source, compile=False)
    weights = {f"{i}.weight": values for i, values in enumerate(model.get_weights())}
    kernels = {name: values for name, values in weights.items() if values.ndim > 1}
    halves = {name: values.astype("e") for name, values in weights.items() if values.ndim == 1}
    expected = model.predict(x, batch_size=250, verbose=0) + 1e-30

    def judge(size: float, changed: dict[str, Any] | None = None) -> Point:
        if changed:
            model.set_weights(list((weights | halves | changed).values()))
        found = model.predict(x, batch_size=250, verbose=0) + 1e-30
        divergence = np.mean(np.sum(expected * np.log(expected / found), axis=1))
        return (
            8 * size / model.count_params(),
            100 * np.mean(found.argmax(1) == y),
            1e3 * divergence,
        )

    points = {("float", 32.0): judge(0)}
    small, restored = scratch / "small.uniq", scratch / "restored.keras"
    for bits in SIZES:
        options = ["-o", str(small), "--overwrite", "--json", "--target-bits", str(bits)]
        report = json.loads(subprocess.check_output([uniquant, "quantize", source, *options]))
        subprocess.check_output([uniquant, "dequantize", small, "-o", restored, "--overwrite"])
        model.load_weights(restored)
        points["uniquant", bits] = judge(report["output_bytes"])
        fixed = report["output_bytes"] - sum(tensor["stored_bytes"] for tensor in report["tensors"])
        fixed += sum(values.nbytes for values in halves.values())
        room = report["target_bytes"] - fixed
        for method, tuned in (("NNCodec", False), ("NNCodec, tuned", True)):
            stream = peers.nnc_encode(kernels, peers.nnc_step_within(kernels, room, tuned), tuned)
            points[method, bits] = judge(fixed + len(stream), peers.nnc_decode(stream))
        if mixes := [judge(fixed + size, mix) for size, mix in ggml_mixes(kernels, room)]:
            points["ggml", bits] = min(mixes, key=lambda point: point[2])
    return points


def plot(results: dict[str, dict[tuple[str, float], Point]], target: Path) -> None:
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9}
    figure, axes = plt.subplots(2, len(results), figsize=(9, 5), sharex=True, squeeze=False)
    for (name, points), top, bottom in zip(results.items(), *axes, strict=True):
        for method in METHODS:
            own = np.array([point for (m, _), point in points.items() if m == method])
            top.plot(own[:, 0], own[:, 1], ".-", label=method)
            bottom.semilogy(own[:, 0], own[:, 2], ".-")
        accuracy = points["float", 32][1]
        top.axhline(accuracy, color="grey", linestyle=":", label="float32")
        top.set(title=name, ylim=(accuracy - 4, accuracy + 0.5))
        bottom.set(xlabel="Bits per parameter, whole file")
    axes[0, 0].set(ylabel="Accuracy, %")
    axes[1, 0].set(ylabel="KL divergence, 0.001 nat")
    axes[0, -1].legend()
    figure.tight_layout()
    figure.savefig(target, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("plot", type=Path)
    parser.add_argument("models", nargs="*", type=Path, help="without any, single tensors")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.models:
            return compare_tensors(arguments.build / "benchmarks/benchmark_compress", Path(scratch))
        uniquant = arguments.build / "uniquant"
        results = {m.stem: compare_model(uniquant, m, Path(scratch)) for m in arguments.models}
    for name, points in results.items():
        for (method, bits), (real, accuracy, divergence) in points.items():
            print(
                f"| {name} | {bits} | {method} | {real:.2f} | {accuracy:.2f}% | {divergence:.3g} |"
            )
    plot(results, arguments.plot)


if __name__ == "__main__":
    main()
