"""Comparing checkpoints through TensorFlow's own reader, which checks their checksums."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from weights import assert_restored


def tensors_in(path):
    path = Path(path)
    if path.is_dir() and not (path / "checkpoint").exists():
        path = next(path.rglob("*.index")).with_suffix("")
    reader = tf.train.load_checkpoint(str(path))
    types = reader.get_variable_to_dtype_map()
    return {
        name: np.asarray(reader.get_tensor(name)) for name in types if types[name] != tf.variant
    }


def round_trip(cli, source, target, *options):
    """Restores a checkpoint or a SavedModel, checks it, and returns the report."""
    report = cli.report("quantize", source, "-o", "small.uniq", "--overwrite", *options)
    cli("dequantize", "small.uniq", "-o", target)
    before, after = tensors_in(source), tensors_in(target)
    assert before.keys() == after.keys()
    tensors = {tensor["name"]: tensor for tensor in report["tensors"]}
    zeroed = [name for name in after if name not in tensors and after[name].dtype.kind not in "OS"]
    assert len(zeroed) == report["left_out_tensors"]
    for name, restored in after.items():
        original = np.zeros_like(before[name]) if name in zeroed else before[name]
        assert_restored(original, restored, tensors.get(name, {"codec": "exact"}))
    return report
