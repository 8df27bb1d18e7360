"""Restored trees in real XGBoost."""

import json
import lzma
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])
RANDOM = np.random.default_rng(0)
X = np.round(RANDOM.normal(size=(4000, 8)), 1).astype("f")
X[:, 6] = RANDOM.integers(12, size=len(X))
X[:, 7] = RANDOM.integers(700, size=len(X))
Y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + X[:, 2] * X[:, 3] + X[:, 6] % 3 + X[:, 7] % 2
Y += 0.3 * RANDOM.normal(size=len(X))
X[RANDOM.random(X.shape) < 0.1] = np.nan
CLASSES = np.digitize(Y, [-1, 1, 4])
TARGETS = np.c_[Y, 1000 * np.nan_to_num(X[:, 4]), CLASSES]

KINDS = {
    "regression": (Y, {}),
    "slow": (Y > 1, {"objective": "binary:logistic", "eta": 0.001}),
    "one-step": (Y, {"eta": 1}),
    "offset": (Y + 1e6, {}),
    "tiny": (Y * 1e-3, {"lambda": 0}),
    "binary": (Y > 1, {"objective": "binary:logistic", "eta": 0.1}),
    "poisson": (np.round(np.abs(Y)), {"objective": "count:poisson"}),
    "quantile": (Y, {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}),
    "penalties": (Y, {"alpha": 3, "lambda": 7, "max_delta_step": 0.5, "subsample": 0.7}),
    "multiclass": (CLASSES, {"objective": "multi:softprob", "num_class": 4}),
    "forest": (Y, {"num_parallel_tree": 4, "subsample": 0.6, "colsample_bynode": 0.5}),
    "dart": (Y, {"booster": "dart", "rate_drop": 0.3}),
    "lossguide": (Y, {"grow_policy": "lossguide", "max_leaves": 40, "max_depth": 0}),
    "pruned": (Y, {"tree_method": "exact", "gamma": 8}),
    "stumps": (Y, {"max_depth": 1}),
    "categorical": (Y, {"max_cat_threshold": 8}),
    "targets": (TARGETS, {}),
    "vectors": (TARGETS, {"multi_strategy": "multi_output_tree"}),
    "vectors-lossguide": (
        TARGETS,
        {"multi_strategy": "multi_output_tree", "grow_policy": "lossguide"},
    ),
}


def matrix(booster, rows, **options):
    return xgboost.DMatrix(
        rows,
        feature_names=booster.feature_names,
        feature_types=booster.feature_types,
        enable_categorical=True,
        **options,
    )


def train(kind, rounds=20, start=None, **more):
    labels, parameters = KINDS[kind]
    types = ["q"] * 6 + ["c"] * 2 if kind == "categorical" else None
    data = xgboost.DMatrix(X[:3000], labels[:3000], feature_types=types, enable_categorical=True)
    return xgboost.train({"nthread": 1, **parameters, **more}, data, rounds, xgb_model=start)


def load(path):
    return xgboost.Booster({"nthread": 1}, model_file=str(path))


def model_of(document):
    booster = document["learner"]["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def trees_in(path):
    return model_of(json.loads(Path(path).read_text()))["trees"]


def restore(cli, source, *options, to="restored.json"):
    report = cli.report("quantize", source, "-o", "small.uniq", "--overwrite", *options)
    Path(to).unlink(missing_ok=True)
    cli("dequantize", "small.uniq", "-o", to)
    return report["forest"]


def rows_on_thresholds(booster, count=1000):
    """Each value is missing, a category, a threshold or the float below one."""
    values = [[np.nan, 0] for _ in range(booster.num_features())]
    for tree in model_of(json.loads(booster.save_raw("json")))["trees"]:
        for i in np.flatnonzero(np.array(tree["left_children"]) >= 0):
            threshold = np.float32(tree["split_conditions"][i])
            plain = [threshold, np.nextafter(threshold, -np.inf, dtype="f")]
            values[tree["split_indices"][i]] += range(8) if tree["split_type"][i] else plain
    random = np.random.default_rng(1)
    return np.stack([random.choice(column, count) for column in values], axis=1).astype("f")


def margins(booster, rows):
    return booster.predict(matrix(booster, rows), output_margin=True).astype("d")


def check_predictions(a, b, forest, rows):
    edges = rows_on_thresholds(a)
    for batch in (rows, edges, *edges[:5, None]):
        leaves = [m.predict(matrix(m, batch), pred_leaf=True) for m in (a, b)]
        np.testing.assert_array_equal(*leaves)
        assert np.abs(margins(a, batch) - margins(b, batch)).max() <= forest["margin_error_bound"]


def check_accuracy(a, b, rows):
    """Returns the root mean square of the worst output's error."""
    errors = np.sqrt(np.mean((margins(a, rows) - margins(b, rows)) ** 2, axis=0))
    assert np.all(errors <= 0.002 * margins(a, rows).std(axis=0))
    return errors.max()


def check_importance(a, b):
    for kind, tolerance in (("weight", 0), ("gain", 0.001), ("cover", 0.025)):
        before, after = (model.get_score(importance_type=kind) for model in (a, b))
        assert after == pytest.approx(before, rel=tolerance)


def check_shap(a, b, rows):
    before, after = (m.predict(matrix(m, rows[:100]), pred_contribs=True)[..., :-1] for m in (a, b))
    assert np.linalg.norm(after - before) <= 0.005 * np.linalg.norm(before)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind(cli, kind):
    a = train(kind)
    a.set_attr(best_iteration="7", note='"é"\tC:\\temp\n\\u00e9')
    for suffix in (".json", ".ubj"):
        a.save_model("model" + suffix)
        restore(cli, "model" + suffix, "--precision", "FP32", to="same" + suffix)
        assert Path("same" + suffix).read_bytes() == Path("model" + suffix).read_bytes()

    for source, target in (("model.ubj", "restored.json"), ("model.json", "restored.ubj")):
        forest = restore(cli, source, to=target)
        b = load(target)
        assert b.attributes() == a.attributes()
        check_predictions(a, b, forest, X[3000:])
    error = check_accuracy(a, b, X[3000:])
    assert error / 1.5 <= forest["typical_margin_error"] <= error * 1.5
    if not kind.startswith("vectors"):
        check_shap(a, b, X[3000:])
    if not kind.startswith("vectors") or VERSION >= (3, 2):
        check_importance(a, b)

    labels = KINDS[kind][0]
    if kind in ("regression", "penalties", "pruned", "categorical", "vectors"):
        losses = [
            np.mean((margins(m, X[:3000]) - labels[:3000]) ** 2) for m in (b, train(kind, 5, b))
        ]
        assert losses[1] < losses[0]
    else:
        assert train(kind, 2, b).num_boosted_rounds() == 22


def test_other_releases(root):
    """3.0 has vector leaves among its weights, and 3.4 its own layout of dart."""
    for version in ("3.0.5", "3.4.1"):
        path = Path(sys.prefix) / "xgboost" / version
        assert path.is_dir()
        chosen = "test_each_kind and (dart or vectors or categorical or pruned)"
        command = [sys.executable, "-m", "pytest", __file__, "-k", chosen]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": str(path)}, cwd=root, check=True)


@pytest.mark.parametrize("place", ["booster", "model"])
def test_later_layouts_of_dart(cli, place):
    train("dart").save_model("old.json")
    expected = restore(cli, "old.json", to="expected.json")

    def converted(path):
        document = json.loads(Path(path).read_text())
        old = document["learner"]["gradient_booster"]
        new = document["learner"]["gradient_booster"] = old["gbtree"]
        (new if place == "booster" else new["model"])["weight_drop"] = old["weight_drop"]
        return document

    Path("new.json").write_text(json.dumps(converted("old.json")))
    assert restore(cli, "new.json") == expected
    assert json.loads(Path("restored.json").read_text()) == converted("expected.json")


def test_linear_and_empty_models_are_exact(cli):
    for model in (train("targets", booster="gblinear"), train("regression", 0)):
        model.save_model("model.json")
        assert restore(cli, "model.json")["margin_error_bound"] == 0
        assert Path("restored.json").read_bytes() == Path("model.json").read_bytes()
        restore(cli, "model.json", to="restored.ubj")
        np.testing.assert_array_equal(margins(load("restored.ubj"), X), margins(model, X))


@pytest.mark.parametrize("source", ["model.json", "model.ubj"])
@pytest.mark.parametrize("target", ["restored.json", "restored.ubj"])
def test_category_encoder(cli, source, target):
    words = np.array(["ü", "b", "猫", "d"])[CLASSES]
    frame = pd.DataFrame(
        {"x": X[:, 0], "w": pd.Categorical(words), "n": pd.Categorical(CLASSES * 300)}
    )
    a = xgboost.train({"nthread": 1}, xgboost.DMatrix(frame, Y, enable_categorical=True), 5)
    a.save_model(source)
    forest = restore(cli, source, to=target)
    for name in "wn":
        frame[name] = frame[name].cat.reorder_categories(list(frame[name].cat.categories)[::-1])
    rows = xgboost.DMatrix(frame, enable_categorical=True)
    assert (
        np.abs(load(target).predict(rows) - a.predict(rows)).max() <= forest["margin_error_bound"]
    )


def test_features_that_cancel(cli):
    rows = RANDOM.normal(size=(4000, 2)).astype("f")
    rows[:, 1] = rows[:, 0] + 0.2 * rows[:, 1]
    data = xgboost.DMatrix(rows, rows[:, 0] - rows[:, 1])
    a = xgboost.train({"max_depth": 1, "eta": 0.8, "nthread": 1}, data, 500)
    a.save_model("model.ubj")
    restore(cli, "model.ubj")
    check_accuracy(a, load("restored.json"), rows)


def test_monotone_models_stay_monotone(cli):
    train("regression", monotone_constraints="(1,0,0,0,0,0,0,0)").save_model("model.ubj")
    for options in ([], ["--quant-size", "3"]):
        restore(cli, "model.ubj", *options)
        rows = np.repeat(X[:200], 50, axis=0)
        rows[:, 0] = np.tile(np.linspace(-3, 3, 50), 200)
        assert np.diff(margins(load("restored.json"), rows).reshape(200, 50)).min() >= 0


@pytest.mark.parametrize("kind", ["regression", "dart", "multiclass", "vectors", "offset"])
def test_chosen_bounds_and_widths(cli, kind):
    a = train(kind)
    a.save_model("model.ubj")
    sizes = []
    for bound in (0, 1e-6, 0.01, 1, 1e30):
        forest = restore(cli, "model.ubj", "--max-margin-error", str(bound))
        assert forest["margin_error_bound"] <= bound
        check_predictions(a, load("restored.json"), forest, X)
        sizes.append(Path("small.uniq").stat().st_size)
    assert sizes[0] > sizes[-1]
    for options in (["--quant-size", "2"], ["--precision", "INT8"], ["--precision", "FP16"]):
        forest = restore(cli, "model.ubj", *options)
        check_predictions(a, load("restored.json"), forest, X)
        check_importance(a, load("restored.json"))


def test_prediction_only(cli):
    a = train("binary")
    a.save_model("model.ubj")
    forest = restore(cli, "model.ubj", "--prediction-only")
    b = load("restored.json")
    check_predictions(a, b, forest, X)
    check_accuracy(a, b, X)
    assert np.isnan(list(b.get_score(importance_type="gain").values())).all()
    assert np.isnan(b.predict(matrix(b, X[:5]), pred_contribs=True)).any(axis=1).all()
    assert train("binary", 2, b).num_boosted_rounds() == 22
    forest = restore(cli, "restored.json", to="again.json")
    check_predictions(b, load("again.json"), forest, X)
    check_accuracy(b, load("again.json"), X)

    assert (
        restore(cli, "model.ubj", "--prediction-only", "--precision", "FP32")["margin_error_bound"]
        == 0
    )
    np.testing.assert_array_equal(margins(load("restored.json"), X), margins(a, X))


@pytest.mark.parametrize("kind", ["regression", "pruned"])
def test_weights_of_inner_nodes(cli, kind):
    train(kind).save_model("model.json")
    restore(cli, "model.json")
    for before, after in zip(trees_in("model.json"), trees_in("restored.json"), strict=True):
        live = np.array(before["split_indices"]) < 2**31 - 1
        a, b = (np.array(tree["base_weights"])[live] for tree in (before, after))
        assert np.linalg.norm(a - b) <= 0.03 * np.linalg.norm(a)
        for key in ("parents", "left_children", "split_indices", "default_left", "tree_param"):
            assert before[key] == after[key]


def check_sizes(cli, source):
    packed = len(lzma.compress(load(source).save_raw("ubj"), preset=9))
    for options, ratio in (([], 5), (["--prediction-only"], 6.5)):
        restore(cli, source, *options)
        assert Path("small.uniq").stat().st_size * ratio <= packed


def test_a_large_model(cli):
    """Of several chunks, and too large for mixing."""
    a = train("regression", 500, max_depth=10, eta=0.01, subsample=0.7)
    a.save_model("model.ubj")
    report = cli.report("quantize", "model.ubj", "--threads", "1", "-o", "one.uniq")
    assert report["parameters"] > 2**17
    forest = restore(cli, "model.ubj", to="restored.ubj")
    assert Path("one.uniq").read_bytes() == Path("small.uniq").read_bytes()
    b = load("restored.ubj")
    leaves = [m.predict(matrix(m, X), pred_leaf=True) for m in (a, b)]
    np.testing.assert_array_equal(*leaves)
    assert check_accuracy(a, b, X) < forest["margin_error_bound"]
    check_importance(a, b)
    check_shap(a, b, X[:10])


def test_sizes(cli):
    train("multiclass", 120, eta=0.1).save_model("model.json")
    assert Path("model.json").stat().st_size > 1e6
    check_sizes(cli, "model.json")


def test_what_is_not_a_model(cli):
    model = train("regression", 2)
    model.dump_model("dump.txt")
    model.dump_model("dump.json", dump_format="json")
    Path("config.json").write_text(model.save_config())
    Path("model.pkl").write_bytes(pickle.dumps(model))
    for name in ("dump.txt", "dump.json", "config.json", "model.pkl"):
        cli.fails("quantize", name, saying=".save_model('model.ubj')")


@pytest.mark.parametrize(
    "name",
    [
        "v1.0-sklearn-multiclass-forest.json",
        "v1.4-categorical-nan.json",
        "v1.6-reformatted-integers.json",
        "v2.0-multiclass.ubj",
        "v2.0-snapshot-ubjson.json",
        "v3.2-categorical.json",
        "v3.2-regression.json",
    ],
)
def test_public_models(cli, shared, name):
    source = shared / "xgboost" / name
    restore(cli, source, "--precision", "FP32", to="exact.json")
    if "snapshot" not in name and name.endswith(".json"):
        before, after = (
            json.loads(
                path.read_text(), parse_float=np.float32, parse_int=np.float32, parse_constant=str
            )
            for path in (source, Path("exact.json"))
        )
        assert before == after
    # XGBoost refuses these two as they are.
    a = load("exact.json" if "snapshot" in name or "integers" in name else source)
    rows = rows_on_thresholds(a)
    for target in ("restored.json", "restored.ubj"):
        forest = restore(cli, source, to=target)
        b = load(target)
        check_predictions(a, b, forest, rows)
    check_accuracy(a, b, rows)
    check_shap(a, b, rows)
    check_importance(a, b)
    if source.stat().st_size > 1e6:
        check_sizes(cli, source)


def test_public_legacy_model(cli, shared):
    source = shared / "xgboost/legacy-win-probability.model"
    cli.fails("quantize", source, saying="legacy binary")
    cli.fails("quantize", shared / "xgboost/dump-not-a-model.json", saying="dump_model()")
    advice = "import sys, xgboost; xgboost.Booster(model_file=sys.argv[1]).save_model('model.ubj')"
    environment = os.environ | {"PYTHONPATH": f"{sys.prefix}/xgboost/3.0.5"}
    subprocess.run([sys.executable, "-c", advice, source], env=environment, check=True)
    check_sizes(cli, "model.ubj")
    forest = restore(cli, "model.ubj")
    a, b = load("model.ubj"), load("restored.json")
    rows = rows_on_thresholds(a)
    check_predictions(a, b, forest, rows)
    check_accuracy(a, b, rows)
    check_shap(a, b, rows)
    check_importance(a, b)
