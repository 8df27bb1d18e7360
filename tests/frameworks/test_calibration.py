"""Calibration and given parameters, against ONNX Runtime and PyTorch."""

import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization.calibrate import HistogramCollector
from test_onnx import evaluate

VALUES = np.random.default_rng(1).standard_t(5, size=(6, 4000, 3)).astype(np.float32) + 0.5


def probe(values, *arguments):
    command = [os.environ["UNIQUANT_PROBE"], *map(str, arguments)]
    result = subprocess.run(command, input=np.float32(values).tobytes(), capture_output=True)
    assert result.stderr == b""
    return np.loadtxt(io.BytesIO(result.stdout), ndmin=2)


@pytest.mark.parametrize("code_type", ["INT4", "UINT4", "INT8", "UINT8"])
@pytest.mark.parametrize(("axis", "block"), [(None, 0), (0, 0), (1, 0), (0, 16), (1, 32)])
def test_given_parameters_are_onnx_s(code_type, axis, block):
    random = np.random.default_rng(2)
    x = np.round(random.normal(size=(40, 70)) * 64).astype(np.float32) / 16  # many ties
    x[0, :2] = 3e4, -3e4
    shape = [] if axis is None else [x.shape[axis]]
    if block:
        shape = [-(-size // block) if i == axis else size for i, size in enumerate(x.shape)]
    scales = np.asarray(random.choice([0.125, 0.0371, 0.5], shape), np.float32)
    bits = int(code_type[-1])
    # Signed codes with a zero point are ours, less half of their range.
    shift = 0 if code_type[0] == "U" else 1 << (bits - 1)
    zeros = np.asarray(random.integers(0, 1 << bits, shape))
    z = helper.make_tensor("z", getattr(TensorProto, code_type), shape, (zeros - shift).flatten())
    options = {} if axis is None else {"axis": axis, "block_size": block}
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "s", "z"], ["q"], **options),
        helper.make_node("DequantizeLinear", ["q", "s", "z"], ["y"], **options),
    ]
    inputs = [numpy_helper.from_array(x, "x"), numpy_helper.from_array(scales, "s"), z]

    along = axis if block else 1 - (axis or 0)
    numbers = np.concatenate([scales.flatten(), zeros.flatten(), x.flatten()])
    ours = probe(numbers, "given", bits, 0, len(x), along, block or 1000, scales.size)
    np.testing.assert_array_equal(np.float32(ours[:, 1]), evaluate(nodes, inputs).flatten())


def test_percentiles_are_onnx_runtime_s_within_a_bin():
    collector = HistogramCollector("percentile", False, 2048, 128, 99.8, "same")
    collector.collect({"x": [VALUES]})
    low, high = collector.compute_collection_result()["x"][:2]
    ours = probe(VALUES, "observe", "percentile", 0.1, 99.9, 12_000, 1)[0]
    width = 2 * np.abs(VALUES).max() / 2048
    np.testing.assert_allclose(ours[:2], [low, high], atol=width, rtol=1 / 128)


def torch_observer(name, **options):
    """The minimum, maximum, scale and zero point of each channel."""
    python = Path(os.environ["UNIQUANT_TORCH"])
    if not python.exists():
        pytest.skip("there is no build/torch, which needs micromamba")
    script = f"""
import json, sys, torch
from torch.ao.quantization import observer
watch = observer.{name}(**{options})
values = torch.frombuffer(bytearray(sys.stdin.buffer.read()), dtype=torch.float32)
for batch in values.view({VALUES.shape}):
    watch(batch)
found = watch.min_val, watch.max_val, *watch.calculate_qparams()
print(json.dumps([item.flatten().tolist() for item in found]))
"""
    result = subprocess.run(
        [python, "-c", script], input=VALUES.tobytes(), stdout=subprocess.PIPE, check=True
    )
    return np.transpose(json.loads(result.stdout))


@pytest.mark.parametrize(
    ("name", "options", "ours"),
    [
        ("MinMaxObserver", {}, ["minmax", 0, 1, 12_000, 1]),
        (
            "MovingAveragePerChannelMinMaxObserver",
            {"ch_axis": 1, "averaging_constant": 0.25},
            ["average", 0.75, 1, 12_000, 3],
        ),
    ],
)
def test_ranges_and_parameters_are_pytorch_s(name, options, ours):
    np.testing.assert_allclose(
        probe(VALUES, "observe", *ours), torch_observer(name, **options), rtol=1e-6
    )


def test_mse_is_no_worse_than_pytorch_s():
    def error(row):
        scale, zero = row[2:]
        return np.mean(
            ((np.clip(np.round(VALUES / scale) + zero, 0, 255) - zero) * scale - VALUES) ** 2
        )

    ours = probe(VALUES, "observe", "mse", 0, 1, 12_000, 1)[0]
    assert error(ours) <= 1.03 * error(torch_observer("HistogramObserver")[0])
