"""The stored bytes, read as docs/container.md describes them, are ONNX's blocked quantization."""

import json
import zipfile

import h5py
import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper


def evaluate(nodes, inputs):
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "check", [], [output], inputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})[0]


@pytest.mark.parametrize(("bits", "code_type"), [(4, TensorProto.INT4), (8, TensorProto.INT8)])
@pytest.mark.parametrize(("layer", "axis"), [("dense", 0), ("embedding", 1)])
def test_codes_and_values_are_onnx_s(cli, bits, code_type, layer, axis):
    x = np.random.default_rng(1).normal(size=(150, 210)).astype(np.float32)
    x[:70] = np.round(x[:70] * 16) / 16  # many ties
    name = f"layers/{layer}/vars/0"
    with h5py.File("w.weights.h5", "w") as file:
        file[name] = x
    cli("quantize", "w.weights.h5", "--quant-size", str(bits))
    cli("dequantize", "w.uniq")
    with h5py.File("w.dequantized.weights.h5") as file:
        restored = file[name][()]

    with zipfile.ZipFile("w.uniq") as file:
        (tensor,) = json.loads(file.read("quant.json"))["tensors"]
        payload = file.read("tensors.bin")
    outer, length, inner = tensor["codec"]["view"]
    assert length == x.shape[axis]
    count = outer * -(-length // 32) * inner
    scales = (np.frombuffer(payload, np.uint16, count).astype(np.uint32) << 16).view(np.float32)
    scales = numpy_helper.from_array(scales.reshape((-1, inner) if axis == 0 else (outer, -1)), "s")
    codes = helper.make_tensor("q", code_type, x.shape, payload[2 * count :], raw=True)

    blocks = {"axis": axis, "block_size": 32}
    decode = helper.make_node("DequantizeLinear", ["q", "s"], ["y"], **blocks)
    encode = helper.make_node("QuantizeLinear", ["x", "s"], ["q"], output_dtype=code_type, **blocks)
    np.testing.assert_array_equal(evaluate([decode], [codes, scales]), restored)
    np.testing.assert_array_equal(
        evaluate([encode, decode], [numpy_helper.from_array(x, "x"), scales]), restored
    )
