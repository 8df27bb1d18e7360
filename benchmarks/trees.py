"""XGBoost models: sizes beside xz, errors in XGBoost itself, and times beside its loader."""

import argparse
import gzip
import json
import lzma
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from model import measure
from numpy.typing import NDArray

FASHION = Path("/usr/share/datasets/fashion-mnist")
LOAD = """import sys, time, xgboost
start = time.perf_counter(); model = xgboost.Booster(model_file=sys.argv[1])
print(time.perf_counter() - start)"""

Array = NDArray[Any]


def fashion() -> tuple[Array, Array]:
    """Pooled to 7 x 7."""
    images, labels = (
        np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), "u1", offset=offset)
        for name, offset in (("train-images-idx3-ubyte.gz", 16), ("train-labels-idx1-ubyte.gz", 8))
    )
    return images.reshape(-1, 7, 4, 7, 4).mean((2, 4)).reshape(-1, 49), labels


def normal(features: int) -> tuple[Array, Array]:
    x = np.random.default_rng(0).normal(size=(22_000, features + 1))
    return x[:, 1:], x[:, 1:9].sum(1) + x[:, 1] * x[:, 2] + np.sin(3 * x[:, 3]) + x[:, 0] / 2


def cases() -> dict[str, tuple[Array, Array, int, dict[str, Any]]]:
    pixels, labels = fashion()
    binary = {"objective": "binary:logistic", "max_depth": 14, "eta": 0.05}
    classes = {"objective": "multi:softprob", "num_class": 10}
    return {
        "Fashion-MNIST, binary, depth 14": (pixels, np.isin(labels, [0, 2, 4]), 1000, binary),
        "Fashion-MNIST, 10 classes": (pixels, labels, 100, classes),
        "30 normal features, depth 8": (*normal(30), 300, {"max_depth": 8, "eta": 0.1}),
        "30 normal features, depth 6": (*normal(30), 200, {"eta": 0.1}),
        "200 normal features, depth 6": (*normal(200), 200, {"eta": 0.1}),
    }


def compare(uniquant: Path, source: Path, rows: Array) -> list[str]:
    small, restored = source.with_suffix(".uniq"), source.with_suffix(".restored.ubj")
    a = xgboost.Booster(model_file=source)
    packed = len(lzma.compress(a.save_raw("ubj"), preset=9))
    cells: list[str] = []
    for options in (["--precision", "FP32"], ["--prediction-only"], []):
        command = [str(uniquant), "quantize", str(source), "--overwrite", "--json", *options]
        report = json.loads(subprocess.check_output(command))
        cells.insert(0, f"{packed / small.stat().st_size:.1f} x")
    measure([[uniquant, "dequantize", small, "-o", restored, "--overwrite"]])
    b = xgboost.Booster(model_file=restored)
    before, after = (m.predict(xgboost.DMatrix(rows), output_margin=True) for m in (a, b))
    shap = [m.predict(xgboost.DMatrix(rows[:50]), pred_contribs=True)[..., :-1] for m in (a, b)]
    return [
        f"{source.stat().st_size / 1e6:.1f} MB",
        f"{small.stat().st_size / 1e3:.0f} kB",
        *cells,
        f"{np.max(np.sqrt(np.mean((after - before) ** 2, 0)) / before.std(0)):.2%}",
        f"{np.linalg.norm(shap[1] - shap[0]) / np.linalg.norm(shap[0]):.2%}",
        f"{report['forest']['margin_error_bound'] / np.abs(after - before).max():.0f}",
    ]


def enlarge(source: Path, target: Path, size: float) -> None:
    """Repeats the trees, and has XGBoost save them."""
    document = json.loads(source.read_text())
    model = document["learner"]["gradient_booster"]["model"]
    count = round(len(model["trees"]) * size / source.stat().st_size)
    model["trees"] = [model["trees"][i % len(model["trees"])] | {"id": i} for i in range(count)]
    model |= {"tree_info": [0] * count, "iteration_indptr": list(range(count + 1))}
    model["gbtree_model_param"]["num_trees"] = str(count)
    xgboost.Booster(model_file=bytearray(json.dumps(document).encode())).save_model(target)


def times(uniquant: Path, source: Path, runs: int) -> list[str]:
    small, restored = source.with_suffix(".uniq"), source.with_suffix(".restored.json")
    rounds = []
    for _ in range(runs):
        load = float(subprocess.check_output([sys.executable, "-c", LOAD, source]))
        quantize = measure([[uniquant, "quantize", source, "--overwrite"]])
        rounds.append(
            [(load, 0.0), quantize, measure([[uniquant, "dequantize", small, "-o", restored]])]
        )
        restored.unlink()
    load, *ours = (statistics.median(run[i][0] for run in rounds) for i in range(3))
    return [
        f"{load:.2f} s",
        *(f"{seconds:.2f} s ({seconds / load:.2f} x)" for seconds in ours),
        "; ".join(f"{max(run[i][1] for run in rounds):.0f}" for i in (1, 2)),
    ]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uniquant", type=Path)
    parser.add_argument("folder", type=Path, help="which keeps the models")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    print_row("Model", "JSON", ".uniq", "Default", "Prediction", "FP32", "RMS", "SHAP", "Bound")
    for i, (name, (x, y, rounds, parameters)) in enumerate(cases().items()):
        source = arguments.folder / f"trees-{i}.json"
        if not source.exists():
            xgboost.train(parameters, xgboost.DMatrix(x[2000:], y[2000:]), rounds).save_model(
                source
            )
        print_row(name, *compare(arguments.uniquant, source, x[:2000]))

    print_row("Model", "XGBoost's load", "quantize", "dequantize", "Peak MiB")
    for depth, i, size in ((14, 0, 50), (6, 3, 50), (14, 0, 500)):
        source = arguments.folder / f"trees-{i}-{size}.json"
        if not source.exists():
            enlarge(arguments.folder / f"trees-{i}.json", source, size * 1e6)
        print_row(f"Depth {depth}, {size} MB", *times(arguments.uniquant, source, arguments.runs))


if __name__ == "__main__":
    main()
