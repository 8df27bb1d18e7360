"""Checkpoints and SavedModels, as TensorFlow writes and reads them."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from bundles import round_trip, tensors_in
from weights import EXACT, assert_close, by_label, trained

v1 = tf.compat.v1
REAL = ["ckpt1-phasenet", "ckpt1-t2t-two-shards", "ckpt2-m3gnet"]
REAL_SAVED = ["sm-fingerprint", "sm-guesslang", "sm-kws-dscnn"]


def normal(*shape, seed=1):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def save_by_name(prefix, **tensors):
    names = list(tensors)
    Path(prefix).parent.mkdir(exist_ok=True)
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=names,
        shape_and_slices=[""] * len(names),
        tensors=[tensors[name] for name in names],
    )


def flip(path, offset):
    content = bytearray(Path(path).read_bytes())
    content[offset] ^= 1
    Path(path).write_bytes(content)


@pytest.mark.parametrize("name", REAL + REAL_SAVED)
def test_real_files(cli, shared, name):
    source = shared / "tensorflow" / name
    report = round_trip(cli, source, "restored")
    slots = [key for key in tensors_in(source) if "/Adam" in key or ".OPTIMIZER_SLOT" in key]
    assert report["left_out_tensors"] == len(slots)
    large = [t for t in report["tensors"] if len(t["shape"]) > 1 and t["source_bytes"] > 20_000]
    assert all(tensor["bits"] == 4 for tensor in large)
    for path in source.rglob("*"):
        if path.suffix in (".meta", ".txt") or path.name == "saved_model.pb":
            assert ("restored" / path.relative_to(source)).read_bytes() == path.read_bytes()
    report = round_trip(cli, source, "exact", *EXACT)
    assert report["left_out_tensors"] == 0
    assert {tensor["codec"] for tensor in report["tensors"]} == {"exact"}


def test_real_saved_models_run(cli, shared):
    inputs = {
        "sm-fingerprint": tf.constant([3.0]),
        "sm-guesslang": tf.constant(["#include <vector>\nint main() { std::vector<int> v; }"]),
        "sm-kws-dscnn": tf.constant(normal(4, 49, 10, 1)),
    }
    for name, x in inputs.items():
        round_trip(cli, shared / "tensorflow" / name, name, "--quant-size", "8")
        outputs = []
        for folder in (shared / "tensorflow" / name, name):
            model = tf.saved_model.load(str(folder))
            serve = model.signatures["serving_default"]
            results = serve(**{next(iter(serve.structured_input_signature[1])): x})
            outputs.append(next(v for v in results.values() if v.dtype == tf.float32).numpy())
        assert_close(outputs[1], outputs[0], 0.05)
    assert not Path("sm-fingerprint/fingerprint.pb").exists()


def test_a_real_training_graph_restores(cli, shared):
    round_trip(cli, shared / "tensorflow/ckpt1-phasenet", "restored")
    prefix = tf.train.latest_checkpoint("restored")
    assert prefix == "restored/model_95.ckpt"
    graph = v1.MetaGraphDef.FromString(Path(prefix + ".meta").read_bytes())
    for node in graph.graph_def.node:  # which TensorFlow 2 disagrees with, in the original too
        node.attr.pop("_output_shapes", None)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(graph, clear_devices=True).restore(session, prefix)
        assert session.run(v1.report_uninitialized_variables(v1.global_variables())).size == 0


def test_the_single_file_format_is_refused(cli, shared):
    source = shared / "tensorflow/ckpt-v1-single-file/export-00000-of-00001"
    cli.fails("quantize", source, "-o", "x.uniq", saying="V1 format; read it with tf.train")


@pytest.mark.parametrize(
    ("k", "optimizer", "slots"),
    [
        (keras, lambda: "adam", 24),
        (keras, lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.RMSprop()), 12),
        (tf_keras, lambda: "adam", 24),
        (tf_keras, lambda: tf_keras.optimizers.legacy.Adam(), 24),
    ],
)
def test_checkpoints_of_compiled_models(cli, k, optimizer, slots):
    model, x = trained(k, optimizer())
    expected = model(x)
    tf.train.Checkpoint(model=model).save("saved/ckpt")
    report = round_trip(cli, "saved", "restored")
    assert report["left_out_tensors"] == slots
    axes = {
        name.removeprefix("net/"): a for name, a in by_label(report, "channel_axes").items() if a
    }
    assert {name.split("/")[0]: a for name, a in axes.items()} == {
        "front": [3, 4],
        "each": [2, 4],
        "up": [2, 3],
        "hidden": [1, 2],
        "top": [1, 2],
    }
    model.set_weights([np.zeros_like(w) for w in model.get_weights()])
    model.optimizer.iterations.assign(77)
    status = tf.train.Checkpoint(model=model).restore(tf.train.latest_checkpoint("restored"))
    status.assert_consumed()
    assert_close(model(x), expected, 0.2)
    assert model.optimizer.iterations.numpy() != 77
    assert round_trip(cli, "saved", "exact", *EXACT)["left_out_tensors"] == 0


def test_weights_are_never_taken_for_optimizer_state(cli):
    model, _ = trained(keras)
    tf.train.Checkpoint(optimizer=model.optimizer).write("alone/ckpt")
    assert round_trip(cli, "alone", "a")["left_out_tensors"] == 24

    trainer = tf.Module()
    trainer.iter, trainer.learning_rate = tf.Variable(1), tf.Variable(0.1)
    trainer._variables = [tf.Variable(normal(64, 64))]
    trainer.iterations = tf.Variable(2)
    tf.train.Checkpoint(trainer=trainer, other=tf.Variable(normal(99, 99))).write("lookalike/ckpt")
    assert round_trip(cli, "lookalike", "b")["left_out_tensors"] == 0

    names = ["d/kernel", "d/kernel/ExponentialMovingAverage", "training/d/kernel/m", "gone/Adam"]
    names += ["d/kernel/Adam_1", "d/kernel/adam_v"]
    save_by_name("named/ckpt", **{name: normal(64, 64, seed=i) for i, name in enumerate(names)})
    report = round_trip(cli, "named", "c")
    assert by_label(report, "bits") == dict(zip(names, [4, 4, None, None], strict=False))


@pytest.mark.parametrize("k", [keras, tf_keras])
def test_training_goes_on_with_averaged_weights(cli, k):
    model, x = trained(k, k.optimizers.Adam(1e-6, use_ema=True))
    model.fit(x, x[:, 0, :4, 0], verbose=0)
    expected = model(x)
    checkpoint = tf.train.Checkpoint(model=model)
    checkpoint.write("saved/ckpt")
    assert round_trip(cli, "saved", "restored", "--quant-size", "8")["left_out_tensors"] == 24
    checkpoint.read("restored/ckpt").assert_consumed()
    model.fit(x, x[:, 0, :4, 0], verbose=0)
    assert_close(model(x), expected, 0.1)


def test_statistics_of_any_rank_stay_exact(cli):
    save_by_name(
        "saved/c", **{"normalization/mean": normal(70, 70), "dense/kernel": normal(70, 71)}
    )
    assert by_label(cli.report("inspect", "saved"), "bits") == {
        "dense/kernel": 4,
        "normalization/mean": None,
    }


def test_sliced_strings_stay_in_their_pieces(cli):
    slices, pieces = ["3 0,2", "3 2,1"], [[b"a", b"bc"], [b"def"]]
    names = {"tensor_names": ["words"] * 2, "shape_and_slices": slices}
    tf.raw_ops.SaveV2(prefix="./c", tensors=pieces, **names)
    cli("quantize", "c")
    cli("dequantize", "c.uniq", "-o", "restored")
    restored = tf.raw_ops.RestoreV2(prefix="restored/c", dtypes=[tf.string] * 2, **names)
    assert [list(piece.numpy()) for piece in restored] == pieces


def test_a_private_data_file_that_starts_like_safetensors(cli):
    save_by_name("saved/c", a_step=tf.constant([5, ord("{")], tf.int64))
    Path("saved/c.data-00000-of-00001").chmod(0o600)
    assert cli.report("quantize", "saved/c.data-00000-of-00001")["format"] == "tf-checkpoint"
    assert Path("saved/c.uniq").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("k", [keras, tf_keras])
def test_saved_models(cli, k):
    model, x = trained(k)
    model.export("saved", verbose=False) if k is keras else model.save("saved")
    Path("saved/notes.txt").write_text("private")
    report = round_trip(cli, "saved", "restored")
    assert not Path("restored/notes.txt").exists()
    assert not Path("restored/fingerprint.pb").exists()
    serve = tf.saved_model.load("restored").signatures["serving_default"]
    assert_close(next(iter(serve(tf.constant(x)).values())), model(x), 0.2)
    if k is tf_keras:
        assert_close(k.models.load_model("restored")(x), model(x), 0.2)
    else:  # which exports each weight twice
        hidden = [t for t in report["tensors"] if t["shape"] == [150, 64]]
        assert [t["stored_bytes"] > 0 for t in hidden] == [True, False]
        after = tensors_in("restored")
        assert (after[hidden[1]["name"]] == after[hidden[1]["same_as"]]).all()
        assert report["parameters"] < 1.01 * model.count_params()

    shutil.copy("saved/fingerprint.pb", "restored")
    cli("dequantize", "small.uniq", "-o", "restored", "--overwrite")
    assert not Path("restored/fingerprint.pb").exists()
    cli.fails("dequantize", "small.uniq", "-o", "saved", "--overwrite", saying="the original")


def test_graph_constants_are_reported(cli):
    module = tf.Module()
    weights = normal(300, 300)
    module.f = tf.function(lambda x: x @ weights, input_signature=[tf.TensorSpec([1, 300])])
    tf.saved_model.save(module, "saved")
    assert "% of the bytes are graph constants" in round_trip(cli, "saved", "a")["notes"][0]
    shutil.rmtree("saved/variables")
    assert "no variables" in cli("quantize", "saved/saved_model.pb", "-o", "b.uniq")
    cli("dequantize", "b.uniq")
    assert [path.name for path in Path("b.dequantized").iterdir()] == ["saved_model.pb"]


def test_all_types(cli):
    iterator = iter(tf.data.Dataset.range(10))
    next(iterator)
    floats = [tf.float16, tf.bfloat16, tf.float32, tf.float64]
    others = [tf.int8, tf.uint16, tf.int64, tf.bool, tf.complex64, tf.complex128]
    variables = {t.name: tf.Variable(tf.cast(normal(70, 70), t)) for t in floats + others}
    words = tf.Variable([["", "é" * 200], ["a", "\0"]])
    empty = tf.Variable(tf.zeros((0, 3)))
    checkpoint = tf.train.Checkpoint(iterator=iterator, words=words, empty=empty, **variables)
    checkpoint.write("saved/ckpt")
    report = round_trip(cli, "saved/ckpt", "restored")
    assert {t["dtype"] for t in report["tensors"] if "bits" in t} == {t.name for t in floats}
    next(iterator)
    checkpoint.read("restored/ckpt").assert_consumed()
    assert next(iterator) == 1
    round_trip(cli, "saved/ckpt", "exact", *EXACT)


@pytest.mark.parametrize(("shape", "axis"), [((20_000, 40), 0), ((3, 200_001), 1), ((9, 70, 8), 1)])
def test_partitioned_variables(cli, shape, axis):
    def run(action):
        with tf.Graph().as_default(), v1.Session() as session:
            parts = v1.fixed_size_partitioner(3, axis)
            kernel = v1.get_variable("dense/kernel", shape, partitioner=parts)
            v1.train.AdamOptimizer().minimize(tf.reduce_sum(kernel))
            action(session, v1.train.Saver(sharded=True))
            return session.run(kernel.as_tensor())

    def save(session, saver):
        session.run(v1.global_variables_initializer())
        saver.save(session, "saved/ckpt")

    Path("saved").mkdir()
    expected = run(save)
    report = round_trip(cli, "saved", "restored")
    assert by_label(report, "shape")["dense/kernel"] == list(shape)
    assert report["left_out_tensors"] == 2
    assert_close(run(lambda session, saver: saver.restore(session, "restored/ckpt")), expected, 0.1)
    round_trip(cli, "saved", "exact", *EXACT)


def test_shards_of_a_limited_size(cli):
    variables = {name: tf.Variable(normal(100, 130, seed=ord(name))) for name in "abc"}
    policy = tf.train.experimental.MaxShardSizePolicy(30_000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    checkpoint = tf.train.Checkpoint(**variables)
    checkpoint.write("saved/ckpt", options)
    round_trip(cli, "saved", "restored")
    checkpoint.read("restored/ckpt").assert_consumed()
    cli("dequantize", "small.uniq", "-o", "restored", "--overwrite")
    shard = sorted(Path("saved").glob("*.data-*"))[2]
    shard.unlink()
    cli.fails("quantize", "saved", saying=f"{shard.name}: is missing")


def test_an_index_of_many_blocks(cli):
    tensors = {f"{i:04}{'long' * 20}/bias": tf.constant([i + 0.5]) for i in range(3000)}
    save_by_name("saved/ckpt", **tensors)
    round_trip(cli, "saved", "restored")
    assert Path("restored/ckpt.index").stat().st_size > 300_000


def test_every_way_to_name_a_checkpoint(cli):
    prefix = 'modèle "a" [1].ckpt-7'
    save_by_name("saved/plain", **{"dense/kernel": normal(64, 64)})
    for path in Path("saved").iterdir():
        path.rename(path.with_stem(prefix))
    expected = cli.report("quantize", "saved")["tensors"]
    for suffix in ("", ".index", ".data-00000-of-00001"):
        report = cli.report("quantize", f"saved/{prefix}{suffix}", "--overwrite")
        assert (report["output"], report["tensors"]) == (f"saved/{prefix}.uniq", expected)
    cli("dequantize", "saved.uniq", "-o", "restored")
    assert tf.train.get_checkpoint_state("restored").model_checkpoint_path == f"restored/{prefix}"
    assert cli("inspect", "restored") != ""

    save_by_name("saved/older", bias=normal(3))
    cli.fails("inspect", "saved", saying="holds several models")
    for state in (
        'model_checkpoint_path: "/elsewhere/older"',
        'model_checkpoint_path:"C:\\\\x\\\\older"',
    ):
        Path("saved/checkpoint").write_text(f'\ufeffall_model_checkpoint_paths: "a"\r\n{state}\r\n')
        assert by_label(cli.report("inspect", "saved/checkpoint"), "role") == {"bias": "bias"}
    save_by_name("saved/best/older", b=normal(3))
    Path("saved/checkpoint").write_text('model_checkpoint_path: "best/older"')
    assert by_label(cli.report("inspect", "saved"), "role") == {"b": "bias"}
    shutil.rmtree("saved/best")
    Path("saved/older.index").unlink()
    for name in ("saved", "saved/older.data-00000-of-00001"):
        cli.fails("inspect", name, saying="older.index: is missing")


def test_damage_is_named(cli):
    save_by_name("saved/c", **{"a/kernel": normal(64, 64), "words": ["first", "second"]})
    data, index = "saved/c.data-00000-of-00001", "saved/c.index"
    for path, offset, saying in [
        (data, 100, "'a/kernel' has a wrong checksum"),
        (data, 64 * 64 * 4, "'words' has a wrong checksum"),
        (data, -1, "'words' has a wrong checksum"),
        (index, 20, "a block has a wrong checksum"),
        (index, -1, "index is damaged"),
    ]:
        flip(path, offset)
        cli.fails("quantize", "saved/c", saying=saying)
        flip(path, offset)
    Path(data).write_bytes(Path(data).read_bytes()[:1000])
    cli.fails("quantize", "saved/c", saying="cut off in or before the tensor 'a/kernel'")
    Path(data).write_text("version https://git-lfs.github.com/spec/v1\n")
    cli.fails("quantize", "saved/c", saying="git lfs pull")
