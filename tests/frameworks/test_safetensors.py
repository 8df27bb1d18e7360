"""safetensors, through its own library."""

import json
import struct
from pathlib import Path

import bundles
import ml_dtypes
import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from weights import EXACT, assert_restored, by_label, contents

METADATA = {"format": "pt", "note": 'é "quoted"'}


def tensors_of(shapes, dtype=np.float32):
    random = np.random.default_rng(1)
    return {name: random.normal(size=shape).astype(dtype) for name, shape in shapes.items()}


def assert_all_restored(before, after, report):
    assert before.keys() == after.keys() == {tensor["name"] for tensor in report["tensors"]}
    for tensor in report["tensors"]:
        assert_restored(before[tensor["name"]], after[tensor["name"]], tensor)


def header_of(path):
    content = Path(path).read_bytes()
    return content[: 8 + struct.unpack_from("<Q", content)[0]]


def save_shards(folder, tensors):
    Path(folder).mkdir()
    shards = {name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(tensors)}
    for shard in set(shards.values()):
        own = {name: values for name, values in tensors.items() if shards[name] == shard}
        save_file(own, f"{folder}/{shard}", METADATA)
    index = {"metadata": {"total_size": 1}, "weight_map": shards}
    Path(folder, "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.float64])
def test_one_file(cli, dtype):
    tensors = tensors_of(
        {"fc.weight": (70, 90), "fc.bias": (70,), "none": (0, 4), "one": ()}, dtype
    )
    tensors["steps"] = np.arange(7)
    tensors["mask"] = np.eye(3, dtype=bool)
    save_file(tensors, "net.bin", METADATA)
    report = cli.report("quantize", "net.bin", "-o", "net.uniq")
    cli("dequantize", "net.uniq")
    assert_all_restored(tensors, load_file("net.dequantized.safetensors"), report)
    assert header_of("net.dequantized.safetensors") == header_of("net.bin")
    assert by_label(report, "bits")["fc/weight"] == 4
    cli("quantize", "net.bin", "-o", "exact.uniq", *EXACT)
    cli("dequantize", "exact.uniq", "-o", "exact.safetensors")
    assert Path("exact.safetensors").read_bytes() == Path("net.bin").read_bytes()


def test_roles_and_axes_of_pytorch_layers(cli):
    first, second = [0, 1], [1, 2]
    layers = {  # the weight's shape, its bias's, and what it is
        "h.0.q_proj": ((64, 96), None, "kernel", first),
        "h.0.3": ((64, 96), (64,), "kernel", first),
        "h.0.4": ((64, 96), None, "unknown", first),
        "h.0.mlp.c_proj": ((96, 64), (64,), "kernel", second),
        "h.0.attn.c_proj": ((64, 64), (64,), "kernel", second),
        "h.0.ln_1": ((64,), None, "normalization", None),
        "h.0.norm": ((1, 64, 1, 1), None, "normalization", None),
        "h.1.wide": ((64, 96), (64, 96), "normalization", None),
        "down.0": ((8, 16, 3, 3), None, "kernel", first),
        "up.0": ((8, 16, 3, 3), (16,), "kernel", second),
        "embed_tokens": ((99, 64), None, "embedding", first),
    }
    shapes = {f"{name}.weight": layer[0] for name, layer in layers.items()}
    shapes |= {f"{name}.bias": layer[1] for name, layer in layers.items() if layer[1]}
    tensors = tensors_of(shapes | {"bn.running_var": (9,), "int4.scales": (64, 96)})
    tensors["int4.qweight"] = np.ones((64, 12), np.int32)
    save_file(tensors, "net.safetensors")
    report = cli.report("quantize", "net.safetensors", "--skip-layer", "h.1", "--skip-layer", "mlp")
    roles, axes, reasons = (by_label(report, key) for key in ("role", "channel_axes", "reason"))
    for name, (_, _, role, channels) in layers.items():
        assert (name, roles[f"{name}/weight"], axes[f"{name}/weight"]) == (name, role, channels)
    assert (roles["bn/running_var"], roles["int4/scales"]) == ("normalization", "prequantized")
    skipped = {label.split("/")[0] for label in reasons if reasons[label] == "skipped layer"}
    assert skipped == {"h.1.wide", "h.0.mlp.c_proj"}


def test_the_smallest_convolutions_of_a_large_network_get_8_bits(cli):
    shapes = {"wte.weight": (5000, 512), "fc.weight": (64, 64), "first.weight": (64, 8, 3, 3)}
    shapes |= {f"block{i}.weight": (96, 96, 1, 1) for i in range(9)}  # too many
    save_file(tensors_of(shapes), "net.safetensors")
    report = cli.report("inspect", "net.safetensors")
    assert [label for label, bits in by_label(report, "bits").items() if bits == 8] == [
        "first/weight"
    ]
    assert "'wte' seems to be the output layer too" in report["notes"][0]


def test_equal_tensors_are_stored_once(cli):
    tensors = tensors_of({"embed.weight": (300, 64)})
    tensors["lm_head.weight"] = tensors["embed.weight"].copy()
    tensors["almost.proj.weight"] = tensors["embed.weight"].copy()
    tensors["almost.proj.weight"][-1, -1] = 9
    save_file(tensors, "net.safetensors")
    for options in [(), ("--skip-layer", "lm_head"), ("--precision", "Mixed")]:
        report = cli.report("quantize", "net.safetensors", "--overwrite", *options)
        assert [t.get("same_as") for t in report["tensors"]] == [None, None, "embed.weight"]
        assert (report["parameters"], report["tensors"][2]["stored_bytes"]) == (2 * 300 * 64, 0)
        assert by_label(cli.report("inspect", "net.uniq"), "same_as") == by_label(report, "same_as")
        cli("dequantize", "net.uniq", "-o", "restored.safetensors", "--overwrite")
        after = load_file("restored.safetensors")
        assert_all_restored(tensors, after, report)
        assert (after["embed.weight"] == after["lm_head.weight"]).all()
        assert (report["tensors"][1]["codec"] == "exact") == ("lm_head" in options)


def test_shards_and_folders(cli):
    tensors = tensors_of({"a.proj.weight": (70, 90), "a.bias": (3,), "b.proj.weight": (90, 70)})
    save_shards("saved", tensors)
    for name in ("config.json", "tokenizer.json", "secret.json"):
        Path("saved", name).write_text("{}")
    index = "saved/model.safetensors.index.json"
    for source, extra in [(index, []), ("saved", ["config.json", "tokenizer.json"])]:
        report = cli.report("quantize", source, "-o", "net.uniq", "--overwrite")
        cli("dequantize", "net.uniq", "-o", "restored", "--overwrite")
        assert sorted(p.name for p in Path("restored").iterdir() if "safet" not in p.name) == extra
        assert Path(index.replace("saved", "restored")).read_text() == Path(index).read_text()
        shards = [load_file(path) for path in Path("restored").glob("*.safetensors")]
        assert_all_restored(tensors, shards[0] | shards[1], report)
    cli.fails("dequantize", "net.uniq", "-o", "saved", "--overwrite", saying="the original model")

    Path("restored/model.safetensors").touch()
    cli.fails("dequantize", "net.uniq", "-o", "restored", "--overwrite", saying="in place of")

    cli("dequantize", "net.uniq", "-o", "joined.safetensors")
    assert_all_restored(tensors, load_file("joined.safetensors"), report)
    assert safe_open("joined.safetensors", "np").metadata() == METADATA

    second = Path("saved/model-00002-of-00002.safetensors")
    save_file({"other": np.ones(3)}, second)
    cli.fails("inspect", "saved", saying="does not hold 'a.bias'")
    second.unlink()
    cli.fails("inspect", index, saying=f"{second.name}: is missing")


def test_a_download_cache_of_links(cli):
    for folder in ("blobs", "snapshots/a"):
        Path(folder).mkdir(parents=True)
    save_file(tensors_of({"fc.weight": (9, 9)}), "blobs/1")
    Path("blobs/2").write_text("{}")
    Path("private").write_text("key")
    Path("snapshots/a/model.safetensors").symlink_to("../../blobs/1")
    Path("snapshots/a/config.json").symlink_to("../../blobs/2")
    cli("quantize", "snapshots/a")
    cli("dequantize", "snapshots/a.uniq", "-o", "restored")
    assert Path("restored/config.json").read_text() == "{}"
    Path("snapshots/a/vocab.txt").symlink_to("../../private")
    cli.fails("inspect", "snapshots/a", saying="could lead out of the model")


def test_any_network_is_exported(cli, root):
    report = cli.report("quantize", root / "examples/fashion.keras", "-o", "net.uniq")
    assert "Note" not in cli("dequantize", "net.uniq", "-o", "net.safetensors")
    cli("dequantize", "net.uniq", "-o", "net.keras")
    restored, exported = contents("net.keras")[1], load_file("net.safetensors")
    assert len(exported) == len(report["tensors"])
    assert all(exported[name].tobytes() == restored[name].tobytes() for name in restored)


def test_a_checkpoint_is_exported(cli, shared):
    source = shared / "tensorflow/sm-guesslang"
    report = cli.report("quantize", source, "-o", "net.uniq")
    cli("dequantize", "net.uniq", "-o", "net.safetensors")
    assert_all_restored(bundles.tensors_in(source), load_file("net.safetensors"), report)
