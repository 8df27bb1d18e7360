"""What a configuration does to whole models, seen through h5py and Keras."""

import json
import runpy
import sys
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from weights import contents

RANDOM = np.random.default_rng(1)


@pytest.fixture
def model(cli):
    keras.utils.set_random_seed(1)
    bias = keras.initializers.RandomNormal()
    layers = keras.layers
    model = keras.Sequential([
        keras.Input([2], dtype="int32"),
        layers.Embedding(100, 64, name="embed"),
        layers.Conv1DTranspose(24, 3, name="up", bias_initializer=bias),
        layers.BatchNormalization(name="norm", moving_mean_initializer="random_uniform"),
        layers.Flatten(),
        layers.Dense(128, name="hidden", bias_initializer=bias),
        layers.Dense(40, name="head", bias_initializer=bias),
    ])  # fmt: skip
    model.save("m.keras")
    return model


def restore(cli, config, *options, source="m.keras"):
    """The report's tensors with their values before and after, by label, and the report."""
    Path("c.json").write_text(json.dumps(config))
    report = cli.report(
        "quantize", source, "-o", "m.uniq", "--overwrite", "--config=c.json", *options
    )
    cli("dequantize", "m.uniq", "-o", f"r.{source}", "--overwrite")
    before, after = (contents(path)[1] for path in (source, f"r.{source}"))
    for stored, told in zip(
        cli.report("inspect", "m.uniq")["tensors"], report["tensors"], strict=True
    ):
        rounded = {"sqnr_db": None, "mse": None}
        assert stored | rounded == told | rounded
    return {
        f"{t['layer']}/{t['variable']}": {
            **t,
            "before": before[t["name"]],
            "after": after[t["name"]],
        }
        for t in report["tensors"]
    }, report


def changed(tensors):
    return {label for label, t in tensors.items() if t["before"].tobytes() != t["after"].tobytes()}


def levels_per_channel(values, axis):
    channels = np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    return max(len(np.unique(channel)) for channel in channels)


def test_a_file_changes_only_what_it_names_and_is_recorded(cli, model):
    cli("quantize", "m.keras", "-o", "plain.uniq")
    restore(cli, {})
    assert Path("m.uniq").read_bytes() == Path("plain.uniq").read_bytes()
    tensors, _ = restore(cli, {"Calibration": "mse"}, "--quant-size=3")
    assert (tensors["hidden/kernel"]["bits"], tensors["hidden/kernel"]["pack_size"]) == (3, 32)
    config = cli.report("inspect", "m.uniq")["config"]
    assert (config["qtype"], config["calibration"]) == ("Int3", "Mse")


def test_channels_are_the_true_outputs(cli, model):
    tensors, _ = restore(cli, {"qtype": "Int2", "granularity": "PerChannel"})
    for label, axis in {"embed/embeddings": 0, "up/kernel": 1, "hidden/kernel": 1}.items():
        assert levels_per_channel(tensors[label]["after"], axis) <= 4
        assert len(np.unique(tensors[label]["after"])) > 40
    tensors, _ = restore(cli, {"qtype": "Int2", "granularity": "PerTensor"})
    assert len(np.unique(tensors["hidden/kernel"]["after"])) <= 4


@pytest.mark.parametrize("granularity", ["PerChannel", "PerTensor"])
@pytest.mark.parametrize("calibration", ["MinMax", "Mse"])
def test_channels_that_are_larger_than_a_chunk(cli, granularity, calibration):
    with h5py.File("w.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = np.float32(RANDOM.normal(size=(3001, 1001)))
    config = {"qtype": "Int3", "granularity": granularity, "calibration": calibration}
    (tensor,) = restore(cli, config, source="w.weights.h5")[0].values()
    assert levels_per_channel(tensor["after"], 1) <= 8
    assert (len(np.unique(tensor["after"])) <= 8) == (granularity == "PerTensor")
    assert tensor["sqnr_db"] > (13.8 if calibration == "Mse" else 8)


def test_layers_by_name_and_glob(cli, model):
    tensors, _ = restore(cli, {"skip_layers": ["em*"]}, "--force-fp32-layer", "output")
    assert changed(tensors) == {"up/kernel", "hidden/kernel"}
    assert [tensors[f"{name}/kernel"]["activations"] for name in ("up", "head")] == [
        "run-time",
        "float",
    ]
    tensors, _ = restore(
        cli, {"overrides": [{"layer": "h*", "qtype": "Int2"}, {"layer": "head", "qtype": "Fp16"}]}
    )
    assert (tensors["hidden/kernel"]["bits"], tensors["head/kernel"]["stored_type"]) == (
        2,
        "float16",
    )
    cli.fails("quantize", "m.keras", "--skip-layer=hiden", saying="nearest are 'hidden'", status=2)


def test_biases_but_never_statistics(cli, model):
    tensors, _ = restore(cli, {"quantize_weights": False, "quantize_biases": True})
    assert changed(tensors) == {"up/bias", "hidden/bias", "head/bias"}


def test_precisions(cli, model):
    assert changed(restore(cli, {}, "--precision=fp32")[0]) == set()
    assert restore(cli, {}, "--precision=INT8")[0]["hidden/kernel"]["granularity"] == "PerChannel"
    model.get_layer("head").kernel[0, 0].assign(7e4)
    model.save("m.keras")
    tensors, _ = restore(cli, {}, "--precision=FP16")
    hidden = tensors["hidden/kernel"]
    np.testing.assert_array_equal(hidden["after"], hidden["before"].astype(np.float16))
    assert "head/kernel" not in changed(tensors)
    assert "beyond float16" in tensors["head/kernel"]["reason"]
    cli.fails("dequantize", "m.uniq", "--literal", saying="has no levels", status=2)


@pytest.mark.parametrize(("bound", "stored"), [(20, 4), (40, 7), (60, "float16"), (120, "exact")])
def test_mixed_takes_the_narrowest_type_that_meets_the_bound(cli, model, bound, stored):
    tensors, report = restore(cli, {}, "--precision=Mixed", f"--min-sqnr={bound}")
    assert min(t.get("sqnr_db", np.inf) for t in tensors.values()) >= bound == report["min_sqnr"]
    hidden = tensors["hidden/kernel"]
    assert hidden.get("bits", hidden.get("stored_type", hidden["codec"])) == stored


@pytest.mark.parametrize(
    "options",
    [
        ["--precision=FP16", "--quant-size=4"],
        ["--precision=INT8", "--quant-size=4"],
        ["--config=c.json", "--quant-size=4"],
        ["--config=c.json", "--pack-size=32"],
        ["--min-sqnr=30"],
    ],
)
def test_contradictions(cli, root, options):
    Path("c.json").write_text('{"qtype": "Int8", "granularity": "PerChannel"}')
    cli.fails(
        "quantize",
        root / "examples/fashion.keras",
        "-o",
        "a.uniq",
        *options,
        saying="contradict",
        status=2,
    )


def test_ranges_from_the_example_s_samples(cli, root, model, monkeypatch):
    np.save("x.npy", RANDOM.integers(0, 100, (70, 2)))
    monkeypatch.setattr(sys, "argv", ["", "m.keras", "x.npy", "s.safetensors"])
    runpy.run_path(root / "examples/collect_activations.py", run_name="__main__")
    samples = load_file("s.safetensors")
    hidden = samples["hidden"]
    tensors, _ = restore(cli, {}, "--calibration-data=s.safetensors")
    assert np.float32(tensors["hidden/kernel"]["input_range"]).tolist() == [
        hidden.min(),
        hidden.max(),
    ]

    save_file({"hidden": hidden}, "s.safetensors")
    average = {"calibration": {"MovingAverage": {"momentum": 0.5}}}
    tensors, _ = restore(cli, average, "--calibration-data=s.safetensors")
    peak = hidden[:32].max() / 4 + hidden[32:64].max() / 4 + hidden[64:].max() / 2
    assert tensors["hidden/kernel"]["input_range"][1] == pytest.approx(peak)
    assert tensors["head/kernel"]["activations"] == "run-time"

    for bad, saying, status in [
        ({"hiden": hidden}, "nearest are 'hidden'", 2),
        ({"hidden": hidden * np.nan}, "hold NaN", 1),
    ]:
        save_file(bad, "s.safetensors")
        cli.fails(
            "quantize", "m.keras", "--calibration-data=s.safetensors", saying=saying, status=status
        )
    cli.fails("quantize", "m.keras", "--calibration-data=x.npy", saying="not a safetensors file")


def test_samples_reach_recurrent_layers_and_must_fit(cli, root, monkeypatch):
    layers = keras.layers
    keras.Sequential([
        keras.Input([3, 5]),
        layers.Bidirectional(layers.GRU(4, return_sequences=True), name="both"),
        layers.LSTM(4, name="rnn"),
        layers.Dense(2, name="head"),
    ]).save("m.keras")  # fmt: skip
    np.save("x.npy", RANDOM.normal(size=(9, 3, 5)))
    monkeypatch.setattr(sys, "argv", ["", "m.keras", "x.npy", "s.safetensors"])
    runpy.run_path(root / "examples/collect_activations.py", run_name="__main__")
    tensors, _ = restore(cli, {}, "--calibration-data=s.safetensors")
    calibrated = [t["variable"] for t in tensors.values() if t.get("activations") == "calibrated"]
    assert calibrated == ["kernel"] * 4
    save_file({"head": np.ones((9, 7), np.float32)}, "s.safetensors")
    cli.fails("quantize", "m.keras", "--calibration-data=s.safetensors", saying="has 4 inputs")


def test_output_is_named_and_never_guessed(cli, model):
    assert restore(cli, {"skip_layers": ["output"]})[1]["notes"] == ["'output' is the layer 'head'"]
    model.save_weights("w.weights.h5")
    cli.fails("quantize", "w.weights.h5", "--skip-layer=output", saying="does not tell", status=2)
