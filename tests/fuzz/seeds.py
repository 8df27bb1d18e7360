"""Writes the seeds of each fuzz target, from the golden files. Usage: seeds.py UNIQUANT FOLDER"""

import json
import math
import struct
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
SETTINGS = {
    "qtype": "Int4",
    "granularity": {"PerGroup": {"group_size": 64}},
    "scheme": "Symmetric",
    "calibration": {"Percentile": {"lower": 0.01, "upper": 99.99}},
    "quantize_biases": True,
    "skip_layers": ["embedding"],
    "overrides": [{"layer": "h\u00e9ad", "granularity": "PerChannel", "calibration": "Mse"}],
}


def write(target, parts):
    folder = Path(sys.argv[2], target)
    folder.mkdir(parents=True, exist_ok=True)
    data = b"".join(f"\n==> {name}\n".encode() + part for name, part in parts.items())
    (folder / f"seed-{zipfile.crc32(data)}").write_bytes(data)


def write_chunks(manifest, payload):
    for tensor in (tensor for tensor in manifest["tensors"] if "codec" in tensor):
        tables = payload.read(tensor.get("tables", [0])[0])
        chunks = [payload.read(size) for _, size, _ in tensor["chunks"]]
        head = {key: tensor[key] for key in ("dtype", "element_size", "codec")}
        head |= {"count": math.prod(tensor["shape"]), "literal": False}
        target = "trees" if tensor["codec"]["name"] == "trees" else "codecs"
        if len(chunks) == 1 and tensor["codec"]["name"] != "exact":
            write(
                target, {"tensor": json.dumps(head).encode(), "tables": tables, "chunk": chunks[0]}
            )


def write_model(golden, kind):
    names = ["x.json", "x.ubj"] if kind.startswith("xgboost") else ["x"]
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            command = [sys.argv[1], "dequantize", golden, "-o", path]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            files = {str(p.relative_to(path)): p for p in path.rglob("*") if p.is_file()}
            parts = {key: p.read_bytes() for key, p in (files or {name: path}).items()}
        if kind == "keras-folder":
            Path(sys.argv[2], "weights.h5").write_bytes(parts["model.weights.h5"])
        if kind in ("keras-folder", "keras-shards"):
            write("keras", {key: b"" if key.endswith(".h5") else parts[key] for key in parts})
        elif kind == "saved-model":
            write(
                "tensorflow",
                parts | {"saved_model.pb": b"\x12\x0d\x12\x0b\x0a\x09\x12\x05Const\x2a\0"},
            )
        elif kind == "tf-checkpoint":
            write("tensorflow", parts)
        elif kind.startswith("xgboost"):
            write("xgboost", parts)


def write_safetensors():
    tensors = {"a.weight": ("BF16", [4, 32]), "a.bias": ("F32", [4]), "n": ("I64", [])}
    header, end = {"__metadata__": {"format": "pt"}}, 0
    for (name, (dtype, shape)), size in zip(tensors.items(), (256, 16, 8), strict=True):
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + size]}
    text = json.dumps(header).encode()
    file = struct.pack("<Q", len(text)) + text + bytes(range(40, 80)) * 7
    index = json.dumps({"weight_map": dict.fromkeys(tensors, "1.safetensors")}).encode()
    write("safetensors", {"model.safetensors": file})
    write("safetensors", {"model.safetensors.index.json": index, "1.safetensors": file})


for golden in sorted(TESTS.glob("golden/*/*.uniq")):
    with zipfile.ZipFile(golden) as file:
        members = {name: file.read(name) for name in ["quant.json", *file.namelist()]}
        if "quant.bin" in members:
            write("uni-quant", members)
            continue
        manifest = json.loads(members["quant.json"])
        write_chunks(manifest, file.open("tensors.bin"))
    if golden.stem != "xgboost-unmixed":
        write_model(golden, manifest["format"])
        if sum(map(len, members.values())) < 30_000:
            write("container", members)
write_safetensors()
write("xgboost", {"x.json": (TESTS / "model/trees.json").read_bytes()})
write("config", {"settings": json.dumps(SETTINGS).encode()})
