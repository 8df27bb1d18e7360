"""Prints the size and accuracy of Fashion-MNIST models under each type, granularity and method."""

import argparse
import gzip
import json
import subprocess
import tempfile
from pathlib import Path

import keras
import numpy as np

DATA = Path("/usr/share/datasets/fashion-mnist")
GRANULARITIES = {
    "PerTensor": "PerTensor",
    "PerChannel": "PerChannel",
    "PerGroup(32)": {"PerGroup": {"group_size": 32}},
}
METHODS = {
    "MinMax": "MinMax",
    "Percentile": {"Percentile": {"lower": 0.1, "upper": 99.9}},
    "Mse": "Mse",
    "Entropy": "Entropy",
}


def settings() -> dict[str, tuple[dict[str, object], list[str]]]:
    """A config and more options, by the name of each row."""
    rows: dict[str, tuple[dict[str, object], list[str]]] = {
        name: ({}, ["--precision", name]) for name in ("FP32", "FP16", "Mixed")
    }
    rows["BFloat16"] = {"qtype": "BFloat16"}, []
    rows["Uint8, PerChannel"] = {"qtype": "Uint8", "granularity": "PerChannel"}, []
    for qtype in ("Int8", "Int4"):
        for granularity, grain in GRANULARITIES.items():
            for method, how in METHODS.items():
                if (granularity, method) != ("PerGroup(32)", "Entropy"):
                    config: dict[str, object] = {
                        "qtype": qtype,
                        "granularity": grain,
                        "calibration": how,
                    }
                    rows[f"{qtype}, {granularity}, {method}"] = config, []
    rows["Int4, PerGroup(32), MinMax, Asymmetric"] = {"scheme": "Asymmetric"}, []
    for bits in (2, 3, 5, 6, 7):
        rows[f"Int{bits}, PerGroup(32), Mse"] = {"qtype": f"Int{bits}", "calibration": "Mse"}, []
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("models", nargs="+", type=Path)
    arguments = parser.parse_args()
    images = gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28).astype(np.float32)
    y = np.frombuffer(labels, np.uint8, offset=8)
    models = {path: keras.saving.load_model(path, compile=False) for path in arguments.models}

    print("| Setting |", " | ".join(path.stem for path in models), "|")
    print("|---" * (1 + len(models)) + "|")
    with tempfile.TemporaryDirectory() as folder:
        config_file, small, restored = (
            Path(folder, name) for name in ("c.json", "m.uniq", "m.keras")
        )
        for name, (config, options) in settings().items():
            config_file.write_text(json.dumps(config))
            cells = []
            for path, model in models.items():
                for words in (
                    ["quantize", path, "--config", config_file, *options, "-o", small],
                    ["dequantize", small, "-o", restored],
                ):
                    subprocess.run(
                        [arguments.program, *words, "--overwrite"], check=True, capture_output=True
                    )
                model.load_weights(restored)
                right = model.predict(x, batch_size=250, verbose=0).argmax(1) == y
                cells.append(f"{small.stat().st_size / 1e3:.0f} kB, {100 * right.mean():.2f}%")
            print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
