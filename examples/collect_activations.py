"""Writes the inputs of a Keras model's layers, for `uniquant quantize --calibration-data`."""

import argparse

import keras
import numpy as np
from safetensors.numpy import save_file


def collect(model: keras.Model, samples: np.ndarray) -> dict[str, np.ndarray]:
    """For a model with one input: its top-level layers that have a kernel and one input."""
    inputs = {
        layer.name: layer.input
        for layer in model.layers
        if not isinstance(layer, keras.Model)
        and not isinstance(layer, keras.layers.TimeDistributed | keras.layers.MultiHeadAttention)
        and any("kernel" in weight.name for weight in layer.weights)
        and isinstance(layer.input, keras.KerasTensor)
    }
    if not inputs or len(model.inputs) != 1:
        raise SystemExit("this script needs a model with one input, and kernels at its top level")
    found = keras.Model(model.inputs[0], inputs).predict(samples, verbose=0)
    return {name: np.ascontiguousarray(values, np.float32) for name, values in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a .keras file")
    parser.add_argument("samples", help="a .npy file with a few hundred of its inputs")
    parser.add_argument("output", help="the .safetensors file to write")
    arguments = parser.parse_args()
    model = keras.saving.load_model(arguments.model)
    save_file(collect(model, np.load(arguments.samples)), arguments.output)
