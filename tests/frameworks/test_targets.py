"""--target-bits and --target-size."""

import json
import re
from pathlib import Path

import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_real_models import compare_on_fashion
from weights import load_both

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype("f")


def round_trip(cli, tensors, *options):
    save_file(tensors, "net.safetensors")
    report = cli.report("quantize", "net.safetensors", "--overwrite", *options)
    assert report["output_bytes"] == Path("net.uniq").stat().st_size <= report["target_bytes"]
    Path("back.safetensors").unlink(missing_ok=True)
    cli("dequantize", "net.uniq", "-o", "back.safetensors")
    return report, load_file("back.safetensors")


def sqnr(before, after, axis=None):
    before, after = before.astype("d"), after.astype("d")
    return 10 * np.log10(np.sum(before**2, axis) / np.sum((before - after) ** 2, axis))


@pytest.fixture
def network():
    shapes = {"fc1": (300, 700), "fc2": (64, 300), "conv": (16, 3, 3, 3), "head": (1, 64)}
    weights = {f"{name}.weight": normal(*shape) for name, shape in shapes.items()}
    return weights | {f"{name}.bias": normal(shape[0]) for name, shape in shapes.items()}


def test_sizes_from_the_smallest_to_lossless(cli, network):
    whole = sum(values.nbytes for values in network.values())
    errors = []
    for size in (40_000, 100_000, 333_333, 550_000, 890_000, whole + 2000):
        report, back = round_trip(cli, network, "--target-size", str(size))
        errors.append(sum(np.sum((back[name] - network[name]) ** 2) for name in network))
        assert report["output_bytes"] >= 0.99 * size
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] == 0

    refusal = cli.run("quantize", "net.safetensors", "-o", "no.uniq", "--target-size", "1kB")
    assert (refusal.returncode, Path("no.uniq").exists()) == (2, False)
    least = int(re.search(r"smallest possible size is (\d+) B", refusal.stderr)[1])
    assert round_trip(cli, network, "--target-size", f"{least}B")[0]["output_bytes"] >= 0.99 * least
    too_small = ["--target-size", str(int(least * 0.99))]
    cli.fails(
        "quantize", "net.safetensors", "-o", "no.uniq", *too_small, saying=str(least), status=2
    )


@pytest.mark.parametrize("bits", [1.5, 2.25, 4.5, 8])
def test_bits(cli, network, bits):
    report, back = round_trip(cli, network, "--target-bits", str(bits))
    assert 0.99 * bits <= report["bits_per_parameter"] <= bits
    stored = {tensor["name"]: tensor for tensor in report["tensors"]}
    for name in ("fc1.weight", "fc2.weight"):
        assert stored[name]["sqnr_db"] == pytest.approx(sqnr(network[name], back[name]), abs=0.01)
    assert stored["fc1.weight"]["sqnr_db"] > 6.02 * bits - 4.5
    assert stored["fc2.weight"]["sqnr_db"] > stored["fc1.weight"]["sqnr_db"] + 6

    first = Path("net.uniq").read_bytes()
    options = ["quantize", "net.safetensors", "--overwrite", "--target-bits", str(bits)]
    assert cli.report(*options, "--dry-run") == report
    cli(*options, "--threads", "1", env={"UNIQUANT_ISA": "portable"})
    assert Path("net.uniq").read_bytes() == first


def test_units_and_wrong_calls(cli, network, root):
    for size, expected in (("0.15MB", 150_000), ("150 KiB", 153_600), ("130.35kb", 130_350)):
        assert round_trip(cli, network, "--target-size", size)[0]["target_bytes"] == expected
    for options, saying in (
        (["--target-size", "25XB"], "not a size"),
        (["--target-size", "-1MB"], "not a size"),
        (["--target-bits", "1.4"], "1.5 to 8"),
        (["--target-bits", "nan"], "1.5 to 8"),
        (["--target-bits", "4", "--target-size", "1MB"], "contradict"),
        (["--target-bits", "4", "--quant-size", "4"], "contradict"),
    ):
        cli.fails("quantize", "net.safetensors", "--dry-run", *options, saying=saying, status=2)
    trees = root / "tests/model/trees.json"
    cli.fails("quantize", trees, "--dry-run", "--target-bits", "4", saying="networks", status=2)
    cli.fails("dequantize", "net.uniq", "--literal", saying="no levels", status=2)
    assert "█" * 8 in cli("inspect", "net.uniq")


def test_what_must_stay(cli, network):
    network["fc1.weight"][np.abs(network["fc1.weight"]) < 1] = 0
    network["fc3.weight"] = normal(100, 100)
    network["fc3.weight"][5, 5] = np.nan
    network["fc4.weight"] = normal(70, 70).astype("d")
    network["fc5.weight"], network["fc6.weight"] = normal(80, 80), normal(90, 90).astype("e")
    network["fc7.weight"] = network["fc6.weight"].copy()
    network["mask"] = np.tril(np.ones((400, 400), "f"))
    Path("config.json").write_text(json.dumps({"overrides": [{"layer": "fc5", "qtype": "Int8"}]}))
    options = ["--skip-layer", "fc2", "--force-fp32-layer", "fc4", "--config", "config.json"]
    report, back = round_trip(cli, network, "--target-size", "250kB", *options)
    assert report["output_bytes"] >= 247_500
    for name in ("fc2.weight", "fc2.bias", "fc3.weight", "mask"):
        assert back[name].tobytes() == network[name].tobytes()
    np.testing.assert_array_equal(back["fc4.weight"], network["fc4.weight"].astype("f"))
    np.testing.assert_array_equal(back["fc1.weight"] == 0, network["fc1.weight"] == 0)
    np.testing.assert_array_equal(back["fc6.weight"], back["fc7.weight"])
    assert [t["bits"] for t in report["tensors"] if "bits" in t] == [8]


def test_channels_of_very_different_sizes(cli):
    outputs, inputs, flat, spiked = (normal(256, 512) for _ in range(4))
    outputs[::2] *= 1e-3
    inputs[:, 7] *= 1e-5
    flat[:, 9] = 2 + flat[:, 9] / 100
    spiked[3, 3] = 900
    tensors = {f"fc{i}.weight": w for i, w in enumerate((outputs, inputs, flat, spiked))}
    tensors |= {f"fc{i}.bias": np.zeros(256, "f") for i in range(4)}
    back = round_trip(cli, tensors, "--target-bits", "4.5")[1]
    assert sqnr(outputs, back["fc0.weight"], 1).min() > 19
    assert sqnr(inputs, back["fc1.weight"], 0).min() > 21
    assert np.std(back["fc2.weight"][:, 9] - flat[:, 9]) < 0.002
    assert np.std(back["fc3.weight"] - spiked) < 0.07


def test_weights_that_mislead_a_sample(cli):
    half_zero, spiked, tiny = normal(512, 512) / 50, normal(512, 512) / 50, normal(64, 64) * 1e-35
    half_zero[:256] = 0
    spiked[5, 5] = -1e9
    tensors = {f"fc{i}.weight": w for i, w in enumerate((half_zero, spiked, tiny))}
    tensors |= {f"fc{i}.bias": np.zeros(len(w), "f") for i, w in enumerate(tensors.values())}
    report, back = round_trip(cli, tensors, "--target-bits", "4")
    assert report["bits_per_parameter"] >= 3.96
    assert sqnr(half_zero, back["fc0.weight"]) > 25
    assert back["fc1.weight"][5, 5] == -1e9
    assert sqnr(spiked[6:], back["fc1.weight"][6:]) > 25
    np.testing.assert_array_equal(back["fc2.weight"], tiny)


@pytest.mark.parametrize("levels", [1, 7])
def test_weights_on_a_grid(cli, levels):
    weights = np.clip(np.round(normal(256, 256) * levels / 2.5), -levels, levels) * np.float32(
        0.008
    )
    for bits in np.arange(1.5, 5, 0.25):
        tensors = {"fc.weight": weights, "fc.bias": np.zeros(256, "f")}
        report, back = round_trip(cli, tensors, "--target-bits", str(bits))
        if bits >= np.ceil(np.log2(len(np.unique(weights.view("i"))))) + 0.25:
            assert back["fc.weight"].tobytes() == weights.tobytes()
            continue
        assert sqnr(weights, back["fc.weight"]) > 6 * bits - 4
        assert report["bits_per_parameter"] >= 0.99 * bits or "well under" in report["notes"][-1]


def test_vectors_are_narrowed_only_without_harm(cli):
    variance = np.exp(RANDOM.uniform(-60, 60, 512)).astype("f")
    tensors = {"fc.weight": normal(512, 64), "fc.bias": normal(512) + 3000}
    tensors |= {"bn1.running_var": variance, "bn1.running_mean": normal(512) * np.sqrt(variance)}
    tensors |= {"bn2.running_var": np.full(512, 1e-4, "f"), "bn2.running_mean": normal(512) + 50}
    for bits in ("4.5", "8"):
        back = round_trip(cli, tensors, "--target-bits", bits)[1]
        for name in ("fc.bias", "bn2.running_mean"):
            np.testing.assert_array_equal(back[name], tensors[name])
        for name in ("bn1.running_var", "bn1.running_mean"):
            assert 0 < np.abs(back[name] / tensors[name] - 1).max() <= 2**-8


@pytest.mark.parametrize(
    "name", ["ckpt1-phasenet", "h5-mini-xception", "k3-transformer", "sm-kws-dscnn"]
)
def test_other_formats(cli, shared, name):
    source = shared / "tensorflow" / name
    source = next((path for path in source.iterdir() if path.suffix in (".hdf5", ".keras")), source)
    size = cli.report("quantize", source, "-o", "net.uniq")["output_bytes"]
    report = cli.report(
        "quantize", source, "-o", "net.uniq", "--overwrite", "--target-size", str(size)
    )
    assert 0.99 * size <= report["output_bytes"] <= size
    cli("dequantize", "net.uniq")


@pytest.mark.parametrize("name", ["cnn", "mobile", "mlp"])
def test_fashion_at_three_bits(cli, shared, name):
    source = shared / f"fashion/{name}.keras"
    assert (
        cli.report("quantize", source, "-o", "net.uniq", "--target-bits", "3")["bits_per_parameter"]
        <= 3
    )
    cli("dequantize", "net.uniq", "-o", "restored.keras")
    assert compare_on_fashion(*load_both(keras, source, "restored.keras"))[0] <= 0.7
