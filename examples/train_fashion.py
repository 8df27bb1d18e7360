"""Trains examples/fashion.keras, a small classifier of Fashion-MNIST images.

The data is (c) 2017 Zalando Research, MIT licence, from Debian's dataset-fashion-mnist.
"""

import gzip
from pathlib import Path

import keras
import numpy as np
from keras import layers
from numpy.typing import NDArray

DATA = Path("/usr/share/datasets/fashion-mnist")


def load(part: str) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """The images, with values from 0 to 255, and the labels of "train" or "t10k"."""
    images = gzip.decompress((DATA / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((DATA / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    return pixels.astype(np.float32), np.frombuffer(labels, np.uint8, offset=8)


def main() -> None:
    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            layers.Rescaling(1 / 255),
            layers.Reshape((28, 28, 1)),
            layers.Conv2D(16, 3, strides=2, activation="relu", name="edges"),
            layers.BatchNormalization(name="norm"),
            layers.Conv2D(32, 3, strides=2, activation="relu", name="shapes"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dense(96, activation="relu", name="hidden"),
            layers.Dense(10, activation="softmax", name="classes"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(*load("train"), batch_size=128, epochs=6, validation_data=load("t10k"), verbose=2)
    model.save(Path(__file__).with_name("fashion.keras"))


if __name__ == "__main__":
    main()
