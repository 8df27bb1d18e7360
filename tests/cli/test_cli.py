import hashlib
import json
import os
import pickle
import pty
import resource
import shutil
import signal
import subprocess
import termios
import zipfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def _model(cli, root):
    shutil.copy(root / "examples/fashion.keras", "net.keras")
    cli("quantize", "net.keras")


def members(path):
    with zipfile.ZipFile(path) as file:
        assert file.testzip() is None
        return {name: file.read(name) for name in file.namelist()}


def write_zip(path, contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, data in contents.items():
            file.writestr(name, data)


def unzip(path, folder):
    with zipfile.ZipFile(path) as file:
        file.extractall(folder)


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 1
    Path(path).write_bytes(data)


def test_summary(cli):
    summary = cli("quantize", "net.keras", "--overwrite")
    for part in ("448.8 kB", "33,578 parameters", "bits each", "bias", "left out", "hidden/kernel"):
        assert part in summary
    assert "norm/moving_variance" in cli("inspect", "net.keras")
    assert "21." in cli("inspect", "net.uniq")
    assert cli("verify", "net.uniq") == "net.uniq: ok, 12 tensors\n"


def test_dry_run_and_inspect_give_the_same_report(cli):
    dry = cli.report("quantize", "net.keras", "-o", "x.uniq", "--quant-size", "3", "--dry-run")
    assert not Path("x.uniq").exists()
    assert dry == cli.report("quantize", "net.keras", "-o", "x.uniq", "--quant-size", "3")
    assert dry["output_bytes"] == Path("x.uniq").stat().st_size
    stored = cli.report("inspect", "x.uniq")
    assert [t["stored_bytes"] for t in stored["tensors"]] == [
        t["stored_bytes"] for t in dry["tensors"]
    ]
    assert {t.get("bits") for t in stored["tensors"]} == {3, 8, None}


@pytest.mark.parametrize(("isa", "threads"), [("portable", "1"), ("avx2", "2")])
def test_equal_input_gives_equal_bytes(cli, isa, threads):
    os.renames("net.keras", "else where/[模型].bin")
    environment = {**os.environ, "UNIQUANT_ISA": isa, "TZ": "Asia/Tokyo", "LC_ALL": "C"}
    cli("quantize", "else where/[模型].bin", "--threads", threads, env=environment)
    assert Path("else where/[模型].bin.uniq").read_bytes() == Path("net.uniq").read_bytes()


def test_only_weights_and_the_optimizer_change(cli):
    original = members("net.keras") | {"assets/層/vocabulary.txt": b"a\r\nb", "assets/empty": b""}
    write_zip("net.keras", original)
    cli("quantize", "net.keras", "--overwrite")
    cli("dequantize", "net.uniq")
    restored = members("net.dequantized.keras")
    assert list(restored) == list(original)
    assert [n for n in original if restored[n] != original[n]] == [
        "config.json",
        "model.weights.h5",
    ]
    assert json.loads(restored["config.json"]) == json.loads(original["config.json"]) | {
        "compile_config": None
    }

    cli("quantize", "net.keras", "--overwrite", "--keep-optimizer")
    cli("dequantize", "net.uniq", "--overwrite")
    assert members("net.dequantized.keras")["config.json"] == original["config.json"]


def test_rezipped_and_reformatted_files_give_the_same_weights(cli):
    contents = members("net.keras")
    config = json.dumps(json.loads(contents["config.json"]), indent=2).replace("\n", "\r\n")
    contents = {"assets/": b"", **contents, "config.json": config.encode("utf-8-sig")}
    write_zip("other.zip", contents, zipfile.ZIP_DEFLATED)
    cli("quantize", "other.zip")
    write_zip("rezipped.uniq", members("other.zip.uniq"), zipfile.ZIP_DEFLATED)
    for name in ("net", "rezipped"):
        cli("dequantize", f"{name}.uniq")
    weights = [
        members(f"{name}.dequantized.keras")["model.weights.h5"] for name in ("net", "rezipped")
    ]
    assert weights[0] == weights[1]


def test_a_folder_comes_back_as_a_folder(cli):
    unzip("net.keras", "model")
    Path("model/secret.env").write_text("not part of the model")
    assert "left out: 'secret.env'" in cli("quantize", "model/")
    cli("dequantize", "model.uniq")
    cli("dequantize", "model.uniq", "-o", "zipped.keras")
    assert sorted(members("zipped.keras")) == sorted(members("net.keras"))
    assert sorted(os.listdir("model.dequantized")) == sorted(members("net.keras"))

    Path("target").mkdir()
    Path("target/mine").write_text("kept")
    cli("dequantize", "model.uniq", "-o", "target")
    cli.fails("dequantize", "model.uniq", "-o", "target", saying="already exists")
    cli("dequantize", "model.uniq", "-o", "target", "--overwrite")
    assert sorted(os.listdir("target")) == sorted([*members("net.keras"), "mine"])
    cli.fails("dequantize", "model.uniq", "-o", "model", "--overwrite", saying="original model")
    cli.fails("dequantize", "model.uniq", "-o", "net.uniq", "--overwrite", saying="is a file")
    cli.fails("quantize", "model", "-o", "model/config.json", "--overwrite", saying="is the input")

    Path("model/assets").mkdir()
    Path("model/assets/link").symlink_to("../secret.env")
    cli.fails("quantize", "model", "--overwrite", saying="is a link")


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["--pack-size", "33"], "even number, not 33"),
        (["--pack-size", "0"], "even number, not 0"),
        (["--pack-size=-2"], "even number, not -2"),
        (["--pack-size", "many"], "--pack-size"),
        (["--quant-size", "9"], "2 to 8, not 9"),
        (["--threads=-1"], "threads"),
        (["--pack-size", "011"], "even number, not 11"),
        (["--unknown"], "--unknown"),
    ],
)
def test_wrong_calls(cli, arguments, saying):
    cli.fails("quantize", "net.keras", "-o", "x.uniq", *arguments, saying=saying, status=2)


def test_hints(cli):
    cli.fails("quantise", "net.keras", saying="unknown command 'quantise'", status=2)
    cli.fails("quantize", "net.keras", "-o", "-", saying="name of a file", status=2)
    assert "ends in .keras" in cli("dequantize", "net.uniq", "-o", "net.h5")
    assert "new/net.dequantized.keras" in cli("dequantize", "net.uniq", "-o", "new/.")
    assert "will not predict" in cli("dequantize", "net.uniq", "--literal")


def test_nothing_is_replaced_by_accident(cli):
    cli.fails("quantize", "net.keras", saying="net.uniq: already exists")
    os.link("net.keras", "hard")
    os.symlink("net.keras", "soft")
    for name in ("net.keras", "hard", "soft"):
        cli.fails("quantize", "net.keras", "-o", name, "--overwrite", saying="is the input")
    shutil.copy("net.keras", "moved.keras")
    cli.fails("dequantize", "net.uniq", "-o", "moved.keras", "--overwrite", saying="original model")
    cli.fails("dequantize", "net.uniq", "-o", "net.uniq", "--overwrite", saying="is the input")
    os.mkfifo("pipe")
    cli.fails("dequantize", "net.uniq", "-o", "pipe", "--overwrite", saying="not a regular file")
    cli.fails("quantize", "pipe", saying="is a pipe")


def test_a_private_model_stays_private(cli):
    os.chmod("net.keras", 0o600)
    cli("quantize", "net.keras", "-o", "x.uniq")
    cli("dequantize", "x.uniq", "-o", "x.keras")
    assert {os.stat(name).st_mode & 0o777 for name in ("x.uniq", "x.keras")} == {0o600}


def safetensors(offsets):
    """Floats at these places in eight bytes."""
    header = {
        name: {"dtype": "F32", "shape": [], "data_offsets": offsets[name]} for name in offsets
    }
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + bytes(8)


def test_unknown_and_damaged_models(cli):
    whole = Path("net.keras").read_bytes()
    contents = members("net.keras")
    weights = contents["model.weights.h5"]
    for data, saying in [
        (b"", "is empty"),
        (b"hello", "not a model in a known format"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (pickle.dumps({"a": 1}), "is a pickle"),
        (b"GGUF\3\0\0\0", "is a GGUF file"),
        (b"\x1c\0\0\0TFL3", "is a TFLite model"),
        (b"\x08\x09\x12\x07pytorch", "is an ONNX model"),
        (b'{"weight_map": {"a": "part-1"}}', "part-1: is missing"),
        (b'{"weight_map": {"a": "../bad"}}', "outside its folder"),
        (safetensors({"a": [0, 4]})[:-5], "cut off in or before the tensor 'a'"),
        (safetensors({"a": [0, 4], "b": [2, 6]}), "'b' does not start where"),
        (safetensors({"a": [0, 8]}), "at 'a': its bytes do not fit its shape"),
        (safetensors({"a": [0, 4]}), "bytes after its last tensor"),
        (whole[:-100], "cut off"),
        (whole[:50], "cut off"),
        (weights[:100_000], "truncated"),
        (Path("net.uniq").read_bytes(), "already a .uniq"),
    ]:
        Path("bad").write_bytes(data)
        cli.fails("quantize", "bad", saying=saying)
    for changed, saying in [
        ({"config.json": b"{"}, "config.json is damaged"),
        ({"config.json": b"[" * 100_000}, "nested more than 512"),
        ({"model.weights.h5": b""}, "not an HDF5 file"),
        ({"../outside": b""}, "no safe name"),
    ]:
        write_zip("bad", contents | changed)
        cli.fails("quantize", "bad", saying=saying)
    for offset in (100, whole.index(b"\x89HDF") + 1, 60_000, len(whole) - 3000):
        Path("bad").write_bytes(whole)
        flip("bad", offset)
        cli.fails("quantize", "bad", saying="wrong checksum")
    cli.fails("quantize", "missing\x1b[2J", saying="missing\\u001b[2J: cannot open")
    cli.fails("dequantize", "net.keras", saying="not a .uniq file")


def test_a_damaged_tensor_is_named(cli):
    flip("net.uniq", 10_000)
    for command in ("dequantize", "verify"):
        cli.fails(command, "net.uniq", saying="'hidden/kernel' is damaged: its checksum is wrong")


@pytest.mark.parametrize(
    ("path", "value", "saying"),
    [
        (["uniq_version"], 2, "format version 2"),
        (["format"], "caffe", "format 'caffe'"),
        (["tensors", 0, "codec", "name"], "magic", "codec 'magic'"),
        (["tensors", 0, "codec", "scheme"], "lattice", "upgrade"),
        (["tensors", 0, "codec", "bits"], 9, "2 to 8"),
        (["tensors", 0, "codec", "view"], [1, 2, 3], "do not fit"),
        (["tensors", 0, "shape"], [2**40, 2**40], "impossible"),
        (["tensors", 0, "offset"], 2**62, "impossible place"),
        (["tensors", 0, "chunks", 0, 1], 5, "wrong size"),
        (["tensors", 1, "chunks"], [], "do not cover"),
        (["files", 0, "name"], "../x", "impossible name"),
        (["files", 0, "size"], 1, "skeleton.bin"),
        (["tensors"], None, "'tensors' is missing"),
    ],
)
def test_manifests_that_lie_or_are_too_new(cli, path, value, saying):
    contents = members("net.uniq")
    manifest = node = json.loads(contents["quant.json"])
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    write_zip("net.uniq", contents | {"quant.json": json.dumps(manifest)})
    for command in ("dequantize", "verify"):
        cli.fails(command, "net.uniq", saying=saying)


@pytest.mark.parametrize("limit", [0, 10_000, 20_000])
def test_a_full_disk(cli, limit):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    cli.fails("quantize", "net.keras", "--overwrite", saying="cannot write", preexec_fn=fill)
    cli.fails("dequantize", "net.uniq", "-o", "a/b.keras", saying="cannot write", preexec_fn=fill)


def test_a_terminal_gets_a_progress_bar(cli):
    reader, terminal = pty.openpty()
    subprocess.run([cli.program, "dequantize", "net.uniq"], stderr=terminal, check=True)
    os.close(terminal)
    shown = b""
    while not shown.endswith(b" \r"):
        shown += os.read(reader, 4096)
    assert b"] 100%" in shown


def test_an_interrupt_leaves_no_file(cli):
    # A terminal that is not read holds the command at its first progress bar.
    reader, terminal = pty.openpty()
    termios.tcflow(terminal, termios.TCOOFF)
    before = set(os.listdir())
    process = subprocess.Popen([cli.program, "dequantize", "net.uniq"], stderr=terminal)
    while set(os.listdir()) == before:
        assert process.poll() is None
    process.send_signal(signal.SIGTERM)
    termios.tcflow(terminal, termios.TCOON)
    assert process.wait() == -signal.SIGTERM
    assert set(os.listdir()) == before
    os.close(reader)


def test_golden_files_restore_to_the_same_bytes(cli, root):
    expected = json.loads((root / "tests/golden/expected.json").read_text())
    assert len(expected) == len(list((root / "tests/golden").rglob("*.uniq")))
    for name, digests in expected.items():
        target = Path(name.replace("/", "-"))
        cli("verify", root / "tests/golden" / name)
        cli("dequantize", root / "tests/golden" / name, "-o", target)
        if target.is_dir():
            files = {p.name: p.read_bytes() for p in target.rglob("*") if p.is_file()}
        else:
            files = members(target) if zipfile.is_zipfile(target) else {"": target.read_bytes()}
        assert {key: hashlib.sha256(data).hexdigest() for key, data in files.items()} == digests
