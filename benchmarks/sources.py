"""Writes models of random weights in each format, with the real frameworks."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Shapes = list[tuple[int, int]]
WIDTHS = [8192, 4096, 4096, 2048, 1024, 512, 256, 128, 64, 32, 16]

# The inputs and the outputs of each dense layer, which has a kernel and a bias.
CASES: dict[str, Shapes] = {
    "62M": list(zip([83, *WIDTHS], [*WIDTHS, 1], strict=True)),
    "620M": [(3 * a, 7 * b // 2) for a, b in zip([83, *WIDTHS], [*WIDTHS, 1], strict=True)],
    "huge": [(70_000, 8192), (8192, 65_536)],
    "many": [(16, 16)] * 25_000,
}


def layers_of(shapes: Shapes) -> Iterator[tuple[str, NDArray[np.float32], NDArray[np.float32]]]:
    random = np.random.default_rng(1)
    for i, shape in enumerate(shapes):
        kernel = random.standard_normal(shape, np.float32)
        yield f"dense_{i}" if i else "dense", kernel, random.standard_normal(shape[1], np.float32)


def write_weights(folder: Path, shapes: Shapes) -> None:
    import h5py

    with h5py.File(folder / "model.weights.h5", "w") as file:
        for name, kernel, bias in layers_of(shapes):
            file[f"layers/{name}/vars/0"], file[f"layers/{name}/vars/1"] = kernel, bias


def write_keras(folder: Path, shapes: Shapes) -> None:
    import zipfile

    write_weights(folder, shapes)
    with zipfile.ZipFile(folder / "model.keras", "w") as file:
        file.writestr("config.json", "{}")
        file.write(folder / "model.weights.h5", "model.weights.h5")
    (folder / "model.weights.h5").unlink()


def write_legacy(folder: Path, shapes: Shapes) -> None:
    import h5py

    with h5py.File(folder / "model.h5", "w") as file:
        for name, kernel, bias in layers_of(shapes):
            file[f"{name}/{name}/kernel:0"], file[f"{name}/{name}/bias:0"] = kernel, bias
            file[name].attrs["weight_names"] = [f"{name}/kernel:0", f"{name}/bias:0"]
        for i, part in enumerate(
            np.array_split(np.array(list(file), "S"), len(shapes) // 4000 + 1)
        ):
            file.attrs[f"layer_names{i}"] = part


def write_safetensors(folder: Path, shapes: Shapes) -> None:
    from safetensors.numpy import save_file

    tensors = {}
    for name, kernel, bias in layers_of(shapes):
        tensors[f"{name}.weight"] = kernel.reshape(kernel.shape[::-1])
        tensors[f"{name}.bias"] = bias
    save_file(tensors, folder / "model.safetensors")


def module_of(shapes: Shapes) -> Any:
    import tensorflow as tf

    layers = {}
    for name, kernel, bias in layers_of(shapes):
        layers[name] = tf.Module()
        layers[name].kernel, layers[name].bias = tf.Variable(kernel), tf.Variable(bias)
    return tf.train.Checkpoint(**layers)


def write_checkpoint(folder: Path, shapes: Shapes) -> None:
    module_of(shapes).write(folder / "model")


def write_saved_model(folder: Path, shapes: Shapes) -> None:
    import tensorflow as tf

    tf.saved_model.save(module_of(shapes), folder)


WRITERS: dict[str, Callable[[Path, Shapes], None]] = {
    "keras": write_keras,
    "keras-weights": write_weights,
    "keras-h5": write_legacy,
    "tf-checkpoint": write_checkpoint,
    "saved-model": write_saved_model,
    "safetensors": write_safetensors,
}
