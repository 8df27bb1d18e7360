"""Trained models that were saved by other people's programs, and the example."""

import gzip
import os
import runpy
import subprocess
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from safetensors.numpy import save_file
from weights import load_both, open_weights, round_trip

DATA = Path("/usr/share/datasets/fashion-mnist")


def fashion():
    images = gzip.decompress((DATA / "t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / "t10k-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28).astype(np.float32)
    return x, np.frombuffer(labels, np.uint8, offset=8)


def compare_on_fashion(original, restored):
    """The points of accuracy lost, and the percentage of images with the same answer."""
    x, y = fashion()
    a, b = (model.predict(x, batch_size=250, verbose=0).argmax(1) for model in (original, restored))
    before, after, agreement = (100 * np.mean(same) for same in (a == y, b == y, a == b))
    print(f"accuracy {before:.2f}% to {after:.2f}%, agreement {agreement:.2f}%")
    return before - after, agreement


@pytest.mark.parametrize(
    ("name", "uni_quant_bits"), [("cnn", 5.14), ("mobile", 6.61), ("mlp", 5.08)]
)
def test_fashion_accuracy_and_size(cli, shared, name, uni_quant_bits):
    source = shared / f"fashion/{name}.keras"
    report = round_trip(cli, source, "restored.keras")
    print(f"{report['output_bytes']} bytes, {report['bits_per_parameter']} bits per parameter")
    assert report["output_bytes"] <= uni_quant_bits * report["parameters"] / 8 + 16_000
    lost, agreement = compare_on_fashion(*load_both(keras, source, "restored.keras"))
    assert lost <= 0.3
    assert agreement >= 98


def test_example(cli, root):
    source = root / "examples/fashion.keras"
    round_trip(cli, source, "restored.keras")
    lost, agreement = compare_on_fashion(*load_both(keras, source, "restored.keras"))
    assert lost <= 0.5
    assert agreement >= 97


@pytest.mark.parametrize("options", [(), ("--quant-size", "3"), ("--precision", "INT8"), None])
def test_example_in_plain_cpp(cli, root, options):
    source = root / "examples/fashion.keras"
    x, y = fashion()
    if options is None:
        collect = runpy.run_path(str(root / "examples/collect_activations.py"))["collect"]
        save_file(collect(keras.saving.load_model(source), x[:500]), "inputs.safetensors")
        options = ("--calibration-data", "inputs.safetensors")
    cli("quantize", source, "-o", "net.uniq", *options)
    cli("dequantize", "net.uniq", "-o", "restored.keras")
    predicted = keras.saving.load_model("restored.keras").predict(x, batch_size=500, verbose=0)
    expected = 100 * np.mean(predicted.argmax(1) == y)
    printed = subprocess.check_output([os.environ["UNIQUANT_CLASSIFY"], "net.uniq"], text=True)
    print(f"Keras: {expected:.2f}%. {printed}")
    assert abs(float(printed.split()[1].rstrip("%")) - expected) <= 0.2


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("k3-transformer/transformer_model.keras", "restored.keras"),
        ("k3-fashion-cnn/best-cnn-model.keras", "restored.keras"),
        ("k3-unzipped-lstm", "restored"),
    ],
)
def test_keras_3_files(cli, shared, path, target):
    source = shared / "tensorflow" / path
    report = round_trip(cli, source, target)
    original, restored = load_both(keras, source, target)
    layers = [layer.name for layer in original.layers if layer.weights]
    assert list(dict.fromkeys(t["layer"].split("/")[0] for t in report["tensors"])) == layers
    assert "unknown" not in {tensor["role"] for tensor in report["tensors"]}
    x = [np.random.default_rng(1).random((16, *i.shape[1:]), np.float32) for i in original.inputs]
    x = x[0] if len(x) == 1 else x
    expected = original.predict(x, verbose=0)
    assert np.linalg.norm(restored.predict(x, verbose=0) - expected) < 0.2 * np.linalg.norm(
        expected
    )


def test_weights_of_an_unknown_layer_stay_exact(cli, shared):
    source = next((shared / "tensorflow/k3-weights-only").glob("*.h5"))
    report = round_trip(cli, source, "restored.weights.h5")
    assert [tensor["reason"] for tensor in report["tensors"]] == ["unknown role, not a matrix"]


def test_keras_2_on_windows(cli, shared):
    source = shared / "tensorflow/k215-windows-bigru/bidir_gru_model.keras"
    report = round_trip(cli, source, "restored.keras")
    assert {t["role"] for t in report["tensors"]} == {"embedding", "kernel", "bias", "metric"}

    def with_slashes(path, copy):
        """Neither file loads on Linux as it is."""
        with open_weights(path) as weights, h5py.File("slashes.h5", "w") as fixed:
            for name in weights:
                for child in weights[name] if name != "vars" else ["."]:
                    weights.copy(
                        f"{name}/{child}",
                        fixed,
                        f"{name}/{child}".replace("\\", "/").removesuffix("/."),
                    )
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(copy, "w") as new:
            for name in ("metadata.json", "config.json"):
                new.writestr(name, old.read(name))
            new.write("slashes.h5", "model.weights.h5")
        return copy

    copies = with_slashes(source, "a.keras"), with_slashes("restored.keras", "b.keras")
    original, restored = load_both(tf_keras, *copies, compile=False)
    tokens = np.random.default_rng(1).integers(1, 100, (8, original.input_shape[1] or 20))
    np.testing.assert_allclose(restored(tokens), original(tokens), atol=0.1)
