"""Reading and comparing weights with h5py, and loading models while listening for warnings."""

import io
import logging
import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np


def open_weights(path):
    path = Path(path)
    if path.is_dir():
        return h5py.File(path / "model.weights.h5")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as file:
            assert file.testzip() is None
            return h5py.File(io.BytesIO(file.read("model.weights.h5")))
    return h5py.File(path)


def contents(path):
    """The attributes of every object, and the values of every dataset."""
    attributes, datasets = {}, {}

    def visit(name, item):
        attributes[name] = {key: repr(value) for key, value in item.attrs.items()}
        if isinstance(item, h5py.Dataset):
            datasets[name] = np.asarray(item[()])

    with open_weights(path) as file:
        visit("", file)
        file.visititems(visit)
    return attributes, datasets


def as_numbers(array):
    if array.dtype.kind == "V":  # bfloat16
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64)


def assert_restored(original, restored, tensor):
    """That a tensor is what its entry in the report says."""
    assert (restored.shape, restored.dtype) == (original.shape, original.dtype)
    if original.dtype.kind in "OS":
        assert (restored == original).all()
    elif tensor["codec"] == "exact":
        assert restored.tobytes() == original.tobytes()
    else:
        error = as_numbers(restored) - as_numbers(original)
        step = np.abs(as_numbers(original)).max() / 2 ** (tensor["bits"] - 1)
        assert np.abs(error).max() <= 2 * step
        np.testing.assert_allclose(np.mean(error**2), tensor["mse"], rtol=1e-3)


def assert_close(actual, expected, tolerance):
    assert np.linalg.norm(actual - expected) < tolerance * np.linalg.norm(expected)


def by_label(report, key):
    return {
        "/".join(filter(None, (t["layer"], t["variable"]))): t.get(key) for t in report["tensors"]
    }


def trained(k, optimizer="adam"):
    """A small model after one step, and inputs for it."""
    k.utils.set_random_seed(1)
    n = k.layers
    model = k.Sequential(
        [
            k.Input((8, 8, 3)),
            n.Conv2D(8, 3, name="front"),
            n.BatchNormalization(name="scaled"),
            n.DepthwiseConv2D(3, name="each"),
            n.Conv2DTranspose(6, 2, name="up"),
            n.Flatten(),
            n.Dense(64, name="hidden"),
            n.Dropout(0.1),
            n.Dense(4, name="top"),
        ],
        name="net",
    )
    x = np.random.default_rng(1).normal(size=(16, 8, 8, 3)).astype(np.float32)
    model.compile(optimizer, k.losses.MeanSquaredError())
    model.train_on_batch(x, x[:, 0, :4, 0])
    return model, x


EXACT = ("--precision", "FP32", "--keep-optimizer")


def round_trip(cli, source, target, *options):
    """Restores a model, checks it against the original and the report, and returns that."""
    report = cli.report("quantize", source, "-o", "small.uniq", "--overwrite", *options)
    cli("dequantize", "small.uniq", "-o", target)
    attributes, before = contents(source)
    restored_attributes, after = contents(target)
    keep = "--keep-optimizer" in options
    assert restored_attributes == {
        name: value
        for name, value in attributes.items()
        if keep or not {"optimizer", "optimizer_weights"} & set(name.split("/"))
    }
    assert len(before) - len(after) == report["left_out_tensors"]
    tensors = {tensor["name"]: tensor for tensor in report["tensors"]}
    for name, restored in after.items():
        assert_restored(before[name], restored, tensors.get(name))
    return report


def load(framework, path, **options):
    """The model, and what was warned or logged while it loaded."""
    log = io.StringIO()
    handler = logging.StreamHandler(log)
    loggers = [logging.getLogger(name) for name in ("", "absl", "tensorflow")]
    for logger in loggers:
        logger.addHandler(handler)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model = framework.models.load_model(str(path), **options)
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
    return model, {str(warning.message) for warning in caught} | set(log.getvalue().splitlines())


def load_both(framework, source, target, **options):
    original, known = load(framework, source, **options)
    restored, complaints = load(framework, target, **options)
    assert complaints <= known
    return original, restored
