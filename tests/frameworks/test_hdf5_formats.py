"""Keras's legacy .h5 files, and its sharded weights."""

import json
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tf_keras
from weights import EXACT, assert_close, by_label, contents, load_both, round_trip, trained

AXES = {"front": [3, 4], "each": [2, 4], "up": [2, 3], "hidden": [1, 2], "top": [1, 2]}


def axes_by_layer(report):
    return {t["layer"]: t["channel_axes"] for t in report["tensors"] if "channel_axes" in t}


@pytest.mark.parametrize(
    ("folder", "loaders"),
    [
        ("h5-named-keras", [tf_keras]),
        ("h5-mini-xception", [tf_keras, keras]),
        ("h5-textgenrnn-weights", []),
        ("h5-keras1-weights", []),
    ],
)
def test_real_files(cli, shared, folder, loaders):
    source = next((shared / "tensorflow" / folder).iterdir())
    round_trip(cli, source, "default.h5")
    # Random inputs are far from those of training, and magnify the error of 4 bits.
    report = round_trip(cli, source, "restored.h5", "--quant-size", "8")
    unknown = [label for label, role in by_label(report, "role").items() if role == "unknown"]
    assert unknown == (["attention/attention_W"] if "textgenrnn" in folder else [])
    if "keras1" in folder:
        assert list(axes_by_layer(report).values()) == [[0, 1], [0, 1], [1, 2], [1, 2]]
    for k in loaders:
        original, restored = load_both(k, source, "restored.h5", compile=k is tf_keras)
        layers = [layer.name for layer in original.layers if layer.weights]
        assert list(dict.fromkeys(t["layer"].split("/")[0] for t in report["tensors"])) == layers
        x = np.random.default_rng(1).normal(0, 0.3, (8, *original.input_shape[1:]))
        assert_close(restored(x), original(x), 0.1)
    assert {t["codec"] for t in round_trip(cli, source, "exact.h5", *EXACT)["tensors"]} == {"exact"}


@pytest.mark.parametrize("k", [keras, tf_keras])
def test_full_models(cli, k):
    model, x = trained(k)
    model.save("net.h5")
    report = round_trip(cli, "net.h5", "restored.h5", "--force-fp32-layer", "output")
    assert axes_by_layer(report) == AXES
    assert by_label(report, "reason")["top/kernel"] == "forced to FP32"
    assert report["left_out_tensors"] >= 24
    assert_close(load_both(k, "net.h5", "restored.h5")[1](x), model(x), 0.2)
    round_trip(cli, "net.h5", "exact.h5", *EXACT)
    assert k.models.load_model("exact.h5").optimizer is not None


def test_nested_and_shared_layers(cli):
    n = tf_keras.layers
    tokens = tf_keras.Input((5,), dtype="int32")
    shared = n.Dense(70, name="tied/1")
    inner = tf_keras.Sequential([n.Input((70,)), shared, n.Dense(70, name="own")], name="inner")
    x = n.Bidirectional(n.GRU(35, name="gru"), name="both")(
        n.Embedding(90, 64, name="words")(tokens)
    )
    model = tf_keras.Model(tokens, inner(shared(x)))
    model.save_weights("net.hdf5")
    report = round_trip(cli, "net.hdf5", "restored.hdf5", "--skip-layer", "inner")
    bits = by_label(report, "bits")
    assert bits["words/embeddings"] == bits["both/forward_gru/gru_cell/kernel"] == 4
    # Stored twice, so skipping one keeps both.
    assert bits["tied/1/kernel"] is bits["inner/tied/1/kernel"] is bits["inner/own/kernel"] is None
    x = np.arange(10).reshape(2, 5)
    expected = model(x)
    model.load_weights("restored.hdf5")
    assert_close(model(x), expected, 0.3)


def test_compressed_datasets_and_split_lists(cli):
    model, x = trained(tf_keras)
    model.save_weights("net.h5")
    with h5py.File("net.h5", "r+") as file:
        for name in [name for name, values in contents("net.h5")[1].items() if values.ndim > 1]:
            file.create_dataset(name, data=file.pop(name)[()], compression="gzip", shuffle=True)
        names = file.attrs.pop("layer_names").astype("S")
        file.attrs["layer_names0"], file.attrs["layer_names1"] = names[:3], names[3:]
    report = round_trip(cli, "net.h5", "restored.h5")
    assert list(axes_by_layer(report)) == list(AXES)
    expected = model(x)
    model.load_weights("restored.h5")
    assert_close(model(x), expected, 0.2)


@pytest.mark.parametrize("options", [(), EXACT])
def test_sharded_weights(cli, options):
    model, x = trained(keras)
    expected = model(x)
    Path("saved").mkdir()
    model.save_weights("saved/net.weights.json", max_shard_size=4e-5)
    index = json.loads(Path("saved/net.weights.json").read_text())
    first = index["weight_map"]["/layers/conv2d/vars"] = "net_00000.weights.h5"  # as in Keras 3.10
    Path("saved/net.weights.json").write_text(json.dumps(index))
    assert "this is one shard" in cli("inspect", f"saved/{first}")
    report = cli.report("quantize", "saved/net.weights.json", *options)
    assert axes_by_layer(report) == AXES
    assert report["left_out_tensors"] == (0 if options else 26)
    cli("dequantize", "saved/net.uniq", "-o", "restored")
    index = json.loads(Path("restored/net.weights.json").read_text())
    assert ("/optimizer/vars" in index["weight_map"]) == bool(options)
    assert index["weight_map"]["/layers/conv2d/vars"] == first
    for target in (model, keras.models.clone_model(model)):
        target.set_weights([np.zeros_like(w) for w in target.get_weights()])
        target.load_weights("restored/net.weights.json")
        assert_close(target(x), expected, 1e-30 if options else 0.2)
    Path("saved/net_00001.weights.h5").unlink()
    cli.fails("inspect", "saved", saying="net_00001.weights.h5: is missing")
