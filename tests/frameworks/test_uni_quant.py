"""The .uniq files of Uni-Quant 0.2: real ones, and others that are written here by its rules."""

import json
import os
import pickle
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import xgboost
from weights import load


def write(source, values, model=None, bits=4, pack_size=8):
    settings = {"pack_size": str(pack_size), "quant_size": str(bits), "source": source}
    with zipfile.ZipFile("old.uniq", "w") as file:
        if model:
            file.writestr("model.json", model.to_json())
        file.writestr("quant.json", json.dumps(settings))
        file.writestr("quant.bin", values)


def write_network(model, bits=4, pack_size=8):
    """Returns each weight's levels and scales. A weight that is not quantized has no scales."""
    stored, weights = bytearray(), []
    half = 1 << (bits - 1)
    random = np.random.default_rng(1)
    for weight in (weight for layer in model.layers for weight in layer.get_weights()):
        if weight.shape[-1] < pack_size:
            weights.append((random.normal(size=weight.shape).astype(np.float32), None))
            stored += weights[-1][0].astype(">f4").tobytes()
            continue
        levels = random.integers(1 - half, half, weight.shape).astype(np.float32)
        scales = np.empty_like(levels)
        for row in np.ndindex(weight.shape[:-1]):
            for start in range(0, weight.shape[-1], pack_size):
                pack = (*row, slice(start, start + pack_size))
                scales[pack] = random.choice([0, 1e-40, random.random()])
                codes = (levels[pack] + half).astype(np.uint8)
                if bits == 4:
                    codes = (
                        codes[::2] << 4
                        | np.append(codes, np.uint8(0))[1::2][: (len(codes) + 1) // 2]
                    )
                stored += scales[pack][:1].astype(">f4").tobytes() + codes.tobytes()
        weights.append((levels, scales))
    write("tf", stored, model, bits, pack_size)
    return weights


def restore(cli, source, *options):
    cli("dequantize", source, "-o", "restored.keras", "--overwrite", *options)
    model, complaints = load(keras, "restored.keras")
    assert complaints == set()
    return model


@pytest.mark.parametrize("name", ["conv2d-4bit-pack32", "gru-4bit-pack16", "gru-8bit-pack6"])
def test_real_networks(cli, shared, name):
    source = shared / f"uni-quant-0.2/{name}.uniq"
    model = restore(cli, source)
    expected = np.load(source.with_suffix(".expected.npz"))
    actual = {f"{a.name}/{i}": w for a in model.layers for i, w in enumerate(a.get_weights())}
    assert list(actual) == list(expected)
    for key, values in actual.items():
        np.testing.assert_array_equal(values, expected[key], strict=True)
    assert cli.report("inspect", source)["parameters"] == model.count_params()
    assert "ok" in cli("verify", source)


@pytest.mark.parametrize(("bits", "pack_size"), [(4, 8), (8, 6)])
def test_layer_options_and_decoding_options(cli, bits, pack_size):
    n = keras.layers
    model = keras.Sequential(
        [
            n.Input((12,), dtype="int32"),
            n.Embedding(20, 10),
            n.Conv1D(14, 3, groups=2, use_bias=False),
            n.BatchNormalization(center=False, axis=1),
            n.LayerNormalization(scale=False, axis=[1, 2]),
            n.GRU(5, reset_after=False, return_sequences=True),
            n.GRU(3, use_bias=False, return_sequences=True),
            n.LSTM(4, return_sequences=True),
            n.SimpleRNN(9),
            n.Dropout(0.5),
            n.Dense(17),
            n.Dense(2),
        ]
    )
    model.compile("adam", "mse")
    weights = write_network(model, bits, pack_size)
    for options in [(), ("--literal",), ("--unbalanced",), ("--literal", "--unbalanced")]:
        restored = restore(cli, "old.uniq", *options).get_weights()
        for actual, (expected, scales) in zip(restored, weights, strict=True):
            if scales is not None:
                expected = expected + ("--unbalanced" in options) * (1 << (bits - 1))
                expected = expected * (1 if "--literal" in options else scales)
            np.testing.assert_array_equal(actual, expected)


def test_a_layer_of_unknown_weights_is_named(cli):
    n = keras.layers
    write_network(keras.Sequential([n.Input((9,)), n.ReLU(), n.PReLU(name="slopes"), n.Dense(9)]))
    cli.fails("inspect", "old.uniq", saying="the layer 'slopes' of the class 'PReLU'")
    model = keras.Sequential([n.Input((9,)), n.Dense(9, name="only")])
    write("tf", b"short", model)
    cli.fails("dequantize", "old.uniq", saying="'only': quant.bin ends before")


def test_real_trees(cli, shared):
    source = shared / "uni-quant-0.2/xgboost-4bit.uniq"
    cli("dequantize", source, "-o", ".")
    restored, expected = Path("xgboost-4bit.dequantized.json"), source.with_suffix(".expected.json")
    assert json.loads(restored.read_text()) == json.loads(expected.read_text())
    rows = xgboost.DMatrix(np.random.default_rng(1).random((50, 30)) * 30)
    a, b = (xgboost.Booster(model_file=path).predict(rows) for path in (restored, expected))
    assert (a == b).all()
    assert len(cli.report("inspect", source)["tensors"]) == 20


@pytest.mark.parametrize("protocol", [4, 5])
def test_trees_with_every_kind_of_value(cli, protocol):
    trees = [
        {
            "base_weights": [-7, 0, 3],
            "base_scale": np.float32(0.25),
            "leaf_values": [1],
            "leaf_scale": 2.0,
        },
        {"base_weights": [0.0, -0.0], "base_scale": 1.0},
    ]
    rest = [
        "é\n" * 200,
        2**40,
        -(2**31) - 1,
        70_000,
        300,
        1e300,
        1e22,
        float("inf"),
        None,
        True,
        [],
        {},
    ]
    write("xgb", pickle.dumps({"learner": {"trees": trees}, "rest": rest}, protocol))
    for options, first in [((), [-1.75, 0.0, 0.75]), (("--literal",), [-7.0, 0.0, 3.0])]:
        cli("dequantize", "old.uniq", "-o", "model.json", "--overwrite", *options)
        leaves = [1.0 if options else 2.0]
        trees = [{"base_weights": first, "leaf_values": leaves}, {"base_weights": [0.0, 0.0]}]
        restored = json.loads(Path("model.json").read_text())
        assert repr(restored) == repr({"learner": {"trees": trees}, "rest": rest})


def test_a_pickle_is_only_data(cli):
    class Call:
        def __reduce__(self):
            return os.mkdir, ("made",)

    write("xgb", pickle.dumps({"learner": Call()}, 4))
    cli.fails("dequantize", "old.uniq", saying="'posix.mkdir', and nothing in a file is ever run")
    endless = []
    endless.append(endless)
    write("xgb", pickle.dumps({"learner": endless, "padding": "x" * 100}, 4))
    cli.fails("inspect", "old.uniq", saying="nested more than 512 deep")
    tree = {"base_weights": [1] * 5000, "base_scale": 1.0}
    write("xgb", pickle.dumps({"learner": [tree] * 5000}, 4))
    cli.fails("inspect", "old.uniq", saying="64 times its size")
    write("xgb", pickle.dumps({"learner": [1, 2]}, 4)[:-3])
    cli.fails("inspect", "old.uniq", saying="ends too early")
