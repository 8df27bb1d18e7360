"""Trees, without XGBoost. tests/model/trees.json is a small model that XGBoost 3.2 saved."""

import json
import random
from pathlib import Path

import pytest


@pytest.fixture
def text(root):
    return (root / "tests/model/trees.json").read_text()


@pytest.fixture
def model(text):
    Path("model.json").write_text(text)
    return json.loads(text)


def trees(model):
    return model["learner"]["gradient_booster"]["model"]["trees"]


def leaves(model):
    return [
        [v for v, left in zip(t["split_conditions"], t["left_children"], strict=True) if left < 0]
        for t in trees(model)
    ]


def round_trip(cli, content, *options, restoring=()):
    Path("model.json").write_bytes(content.encode() if isinstance(content, str) else content)
    cli("quantize", "model.json", "--overwrite", *options)
    Path("model.dequantized.json").unlink(missing_ok=True)
    cli("dequantize", "model.uniq", *restoring)
    return Path("model.dequantized.json").read_text()


def test_summary_and_names(cli, model):
    summary = cli("quantize", "model.json")
    assert "6 trees with 90 nodes" in summary
    assert "Margins change by at most 0.00" in summary
    assert (
        cli.report("inspect", "model.uniq")["forest"]
        == cli.report("inspect", "model.json")["forest"]
    )
    assert "ok" in cli("verify", "model.uniq")
    for name, start in (("a.UBJ", b"{L"), ("b.json", b'{"'), ("c.model", b'{"')):
        cli("dequantize", "model.uniq", "-o", name)
        assert Path(name).read_bytes().startswith(start)
    Path("a.UBJ").rename("wrong.json")
    assert cli.report("quantize", "wrong.json")["format"] == "xgboost-ubjson"
    assert "wrong.dequantized.ubj" in cli("dequantize", "wrong.uniq")
    cli.fails("dequantize", "model.uniq", "-o", "model.json", "--overwrite", saying="original")


def test_reformatted_json_gives_the_same_model(cli, text):
    def plain(digits):
        return int(float(digits)) if float(digits).is_integer() else float(digits)

    indented = json.dumps(json.loads(text, parse_float=plain), indent=2, ensure_ascii=False)
    expected = round_trip(cli, text)
    for variant in (
        indented,
        "\ufeff" + indented.replace("\n", "\r\n") + "\r\n",
        text.replace(",", " ,\t"),
    ):
        assert round_trip(cli, variant) == expected
    Path("wide.json").write_bytes(text.encode("utf-16"))
    cli.fails("quantize", "wide.json", saying="UTF-16")


def test_unknown_fields_come_back(cli, model):
    extra = {
        "a": [1, 2.5, None, True, {"b": []}],
        "big": 2**70,
        "fine": 0.1234567890123,
        "": "\x01",
    }
    model["extra"] = trees(model)[1]["extra"] = trees(model)[2]["tree_param"]["extra"] = extra
    trees(model)[3]["leaf_child_counts"] = list(range(15))
    assert json.loads(round_trip(cli, json.dumps(model), "--precision", "FP32")) == model
    paths = json.dumps(model).replace("{}", '{"path": "C:\\users\\\\u"}', 1)
    assert '"C:\\\\users\\\\u"' in round_trip(cli, paths)


def test_special_numbers_are_exact(cli, model):
    spellings = ["7.038531E-26", "NaN", "-Infinity", "1E-45", "-0E0", "3.4028235E38", "Infinity"]
    for key in ("split_conditions", "sum_hessian", "loss_changes", "base_weights"):
        trees(model)[0][key] = ["@"] * 15
    listed = ",".join(spellings * 2 + ["0E0"])
    text = json.dumps(model).replace(json.dumps(["@"] * 15), f"[{listed}]")
    assert round_trip(cli, text).count(listed) == 4


def test_levels(cli, text):
    original = leaves(json.loads(text))
    decoded = [
        leaves(json.loads(round_trip(cli, text, "--quant-size", "4", restoring=options)))
        for options in ([], ["--literal"], ["--literal", "--unbalanced"], ["--unbalanced"])
    ]
    for before, after, levels, shifted, unbalanced in zip(original, *decoded, strict=True):
        step = max(map(abs, after)) / 8
        assert max(map(abs, levels)) == 8
        assert after == pytest.approx([level * step for level in levels])
        assert after == pytest.approx(before, abs=step)
        assert shifted == [level + 8 for level in levels]
        assert unbalanced == pytest.approx([level * step for level in shifted])
    bounded = leaves(json.loads(round_trip(cli, text, restoring=["--literal", "--unbalanced"])))
    assert all(level >= 0 and level.is_integer() for tree in bounded for level in tree)


def test_options(cli, model, root):
    def stored(*options):
        return cli.report("quantize", "model.json", "--dry-run", *options)["tensors"][0]["reason"]

    Path("typed.json").write_text('{"qtype": "Int4"}')
    Path("other.json").write_text('{"quantize_biases": true}')
    assert stored("--config", "typed.json").startswith("4 bits")
    assert stored("--config", "other.json") == stored("--pack-size", "8") == "within the bound"
    for options, saying in (
        (["--max-margin-error", "-1"], "0 or more"),
        (["--max-margin-error", "nan"], "finite"),
        (["--max-margin-error", "1", "--quant-size", "4"], "contradict"),
        (["--max-margin-error", "1", "--precision", "FP32"], "contradict"),
        (["--skip-layer", "a"], "no layers"),
    ):
        cli.fails("quantize", "model.json", *options, saying=saying, status=2)
    network = root / "examples/fashion.keras"
    cli.fails("quantize", network, "--dry-run", "--prediction-only", saying="for trees", status=2)


@pytest.mark.parametrize(
    ("key", "index", "value", "saying"),
    [
        ("left_children", 3, 1, "cycle"),
        ("left_children", 0, 0, "cycle"),
        ("right_children", 2, 15, "out of range"),
        ("right_children", 2, -1, "out of range"),
        ("left_children", 2, -7, "out of range"),
        ("left_children", 2, 2**40, "out of range"),
        ("left_children", 2, 1.5, "not an integer"),
        ("left_children", 2, -1, "no left one"),
        ("parents", 5, 9, "parents says otherwise"),
        ("split_indices", 1, 3, "num_feature is 3"),
        ("split_conditions", 1, None, "not a number"),
        ("sum_hessian", 1, [1], "not a number"),
        ("sum_hessian", slice(3), [], "12 items instead of 15"),
        ("default_left", 1, 2, "neither 0 nor 1"),
        ("split_type", 14, 1, "no categories"),
        ("tree_param", "num_nodes", "16", "num_nodes"),
        ("tree_param", "num_deleted", "2", "num_deleted"),
        ("tree_param", "size_leaf_vector", "2000000000", "outputs"),
    ],
)
def test_damaged_trees(cli, model, key, index, value, saying):
    trees(model)[4][key][index] = value
    Path("model.json").write_text(json.dumps(model))
    cli.fails("quantize", "model.json", saying=saying)
    cli.fails("inspect", "model.json", saying="tree 4")


def test_cut_and_nested_files(cli, model, text):
    cli("quantize", "model.json")
    cli("dequantize", "model.uniq", "-o", "model.ubj")
    for whole in (text.encode(), Path("model.ubj").read_bytes()):
        for size in random.Random(0).sample(range(30, len(whole)), 20):
            Path("cut").write_bytes(whole[:size])
            cli.fails("quantize", "cut", saying="ends too early")
    Path("deep").write_text('{"learner":' + "[" * 100_000)
    cli.fails("quantize", "deep", saying="nested")


def test_a_chain_of_nodes(cli, model):
    count = 200_001
    splits = [i % 2 == 0 and i < count - 1 for i in range(count)]
    trees(model)[0] |= {
        "left_children": [i + 1 if split else -1 for i, split in enumerate(splits)],
        "right_children": [i + 2 if split else -1 for i, split in enumerate(splits)],
        "parents": [2**31 - 1] + [(i - 1) // 2 * 2 for i in range(1, count)],
        "split_conditions": [float(i % 1000) for i in range(count)],
        "sum_hessian": [(count - i + 1) / 2 if split else 1.0 for i, split in enumerate(splits)],
        "tree_param": {"num_nodes": str(count)},
    }
    for key in ("base_weights", "loss_changes", "split_indices", "default_left"):
        trees(model)[0][key] = [1] * count
    for key in [key for key in trees(model)[0] if key.startswith(("categories", "split_type"))]:
        del trees(model)[0][key]
    restored = trees(json.loads(round_trip(cli, json.dumps(model))))[0]
    assert restored["left_children"] == trees(model)[0]["left_children"]
    assert restored["split_conditions"][:-1:2] == trees(model)[0]["split_conditions"][:-1:2]
