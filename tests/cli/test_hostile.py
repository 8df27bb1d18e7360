"""Damaged and lying files, kills and races. tests/fuzz has the search for more."""

import json
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from test_cli import members, write_zip

GOLDEN = sorted((Path(__file__).parent.parent / "golden").glob("*/*.uniq"))


def contents(path):
    path = Path(path)
    files = [file for file in path.rglob("*") if file.is_file()] if path.is_dir() else [path]
    return {file.relative_to(path): file.read_bytes() for file in files}


def remove(path):
    shutil.rmtree(path) if os.path.isdir(path) else Path(path).unlink(missing_ok=True)


def write_safetensors(path, header, data=b""):
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize("golden", GOLDEN, ids=lambda path: path.stem)
def test_a_cut_or_a_flip_gives_an_error_or_the_same_model(cli, golden):
    """UNIQUANT_EVERY_BYTE=1 takes all places instead of a sample."""
    whole = golden.read_bytes()
    cli("dequantize", golden, "-o", "expected")
    expected = contents("expected")
    places = range(len(whole))
    if "UNIQUANT_EVERY_BYTE" not in os.environ:
        places = random.Random(1).sample(places, 12) + random.Random(1).sample(places[-300:], 12)
    for i in places:
        for data in whole[:i], whole[:i] + bytes([whole[i] ^ 1 << i % 8]) + whole[i + 1 :]:
            Path("x.uniq").write_bytes(data)
            result = cli.run("dequantize", "x.uniq", "-o", "restored")
            if result.returncode == 0:
                assert contents("restored") == expected, i
                remove("restored")
            else:
                assert (result.returncode, result.stderr.count("\n")) == (1, 1), i
                assert "x.uniq" in result.stderr
                assert sorted(os.listdir()) == ["expected", "x.uniq"]


def refuses_cheaply(cli, *arguments, saying):
    """In a second of processor time, and 1 GiB of addresses."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    cli.fails(*arguments, saying=saying, preexec_fn=cap)


def numbers_in(node, path=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from numbers_in(child, (*path, key))
    elif type(node) is int:
        yield path


@pytest.mark.parametrize("name", ["target", "xgboost", "tf-checkpoint", "configured"])
def test_no_size_in_a_manifest_is_believed(cli, root, name):
    parts = members(root / f"tests/golden/v1/{name}.uniq")
    sizes = {"shape", "chunks", "size", "offset", "element_size", "tables", "view", "rows"}
    paths = [path for path in numbers_in(json.loads(parts["quant.json"])) if sizes & set(path)]
    for path in random.Random(1).sample(paths, min(len(paths), 20)):
        for lie in (1 << 27, 1 << 40, (1 << 64) - 1):
            manifest = node = json.loads(parts["quant.json"])
            for key in path[:-1]:
                node = node[key]
            node[path[-1]] = lie
            write_zip("x.uniq", parts | {"quant.json": json.dumps(manifest)})
            refuses_cheaply(cli, "dequantize", "x.uniq", saying="is damaged")


def test_limits(cli, root):
    write_safetensors("a", {"w": {"dtype": "U8", "shape": [1] * 65, "data_offsets": [0, 1]}}, b"x")
    refuses_cheaply(cli, "quantize", "a", saying="over 64 axes")
    huge = {"dtype": "F32", "shape": [1 << 40], "data_offsets": [0, 1 << 42]}
    write_safetensors("a", {"w": huge}, b"x")
    refuses_cheaply(cli, "quantize", "a", saying="cut off")
    trees = json.loads((root / "tests/model/trees.json").read_text())
    tree = trees["learner"]["gradient_booster"]["model"]["trees"][0]
    tree["tree_param"]["num_nodes"] = str(1 << 27)
    Path("a").write_text(json.dumps(trees))
    refuses_cheaply(cli, "quantize", "a", saying="damaged")
    Path("a").write_bytes(b"{L\0\0\0\0\0\0\0\7learner{L\0\0\0\0\0\0\0\1x[$d#L\0\0\0\1\0\0\0\0")
    refuses_cheaply(cli, "quantize", "a", saying="damaged")

    parts = members(root / "tests/golden/v1/safetensors.uniq")
    manifest = json.loads(parts["quant.json"])
    manifest["files"][0]["size"] = 1 << 31
    write_zip("a", parts | {"quant.json": json.dumps(manifest)})
    refuses_cheaply(cli, "verify", "a", saying="over 4,096 times")
    write_zip("a", parts | {"quant.json": '{"a":' * 10_000})
    refuses_cheaply(cli, "verify", "a", saying="nested more than 512")
    write_zip("a", parts | {"quant.json": b" " * ((256 << 20) + 1)}, zipfile.ZIP_DEFLATED)
    refuses_cheaply(cli, "verify", "a", saying="over 256 MiB")


def test_a_compressed_member_is_not_unpacked_past_the_limit(cli, root):
    keras = members(root / "examples/fashion.keras")
    uniq = members(root / "tests/golden/v1/safetensors.uniq")
    for parts, name in (keras, "model.weights.h5"), (uniq, "tensors.bin"):
        with zipfile.ZipFile("a", "w", zipfile.ZIP_DEFLATED) as file:
            for key, data in parts.items():
                file.writestr(key, data)
            file.getinfo(name).file_size = 3 << 30
        refuses_cheaply(cli, "inspect", "a", saying="damaged")


def test_names_stay_inside_and_stay_text(cli, root):
    parts = members(root / "tests/golden/v1/safetensors-folder.uniq")
    manifest = json.loads(parts["quant.json"])
    for name in ("../x", "/tmp/x", "a/../../x", "a\0b", ""):
        manifest["files"][1]["name"] = name
        write_zip("x.uniq", parts | {"quant.json": json.dumps(manifest)})
        cli.fails("dequantize", "x.uniq", saying="impossible name")

    manifest["files"][1]["name"] = "elsewhere/x"
    write_zip("x.uniq", parts | {"quant.json": json.dumps(manifest)})
    for folder in ("out", "private"):
        Path(folder).mkdir()
    Path("out/elsewhere").symlink_to("../private")
    cli.fails("dequantize", "x.uniq", "-o", "out", saying="is a link")

    noisy = "\x1b]0;title\x07\x9b2J\r"
    manifest["notes"] = [noisy]
    manifest["files"][1]["name"] = noisy
    manifest["config"]["skip_layers"] = [noisy]
    for tensor in manifest["tensors"]:
        tensor |= dict.fromkeys(["name", "layer", "variable", "reason"], noisy)
        if tensor.get("codec") == {"name": "exact"}:
            tensor["dtype"] = noisy
    write_zip("x.uniq", parts | {"quant.json": json.dumps(manifest)})
    printed = cli("inspect", "x.uniq") + cli("inspect", "x.uniq", "--json")
    printed += cli("dequantize", "x.uniq") + cli.run("dequantize", "x.uniq").stderr
    manifest["format"] = noisy
    write_zip("x.uniq", parts | {"quant.json": json.dumps(manifest)})
    printed += cli("inspect", "x.uniq") + cli.run("verify", "x.uniq").stderr
    assert printed.replace("\n", "").isprintable()


@pytest.mark.parametrize("name", ["saved_model.pb", "variables", "assets/key", "debug"])
def test_a_saved_model_s_links_bring_nothing_in(cli, root, name):
    for folder in ("model", "private"):
        cli("dequantize", root / "tests/golden/v1/saved-model.uniq", "-o", folder)
        for part in ("assets/key", "debug/saved_model_debug_info.pb"):
            Path(folder, part).parent.mkdir()
            Path(folder, part).write_text("secret")
    remove(f"model/{name}")
    Path("model", name).symlink_to(Path("private", name).resolve())
    cli.fails("quantize", "model", saying="could lead out of the model")


@pytest.fixture
def two_models(cli):
    """a.uniq and b.uniq, which restore to the same names. Returns what each restores to."""
    weights = {"dtype": "U8", "shape": [20_000], "data_offsets": [0, 20_000]}
    for model in "ab":
        Path(model).mkdir()
        shards = {f"w{i}": f"{i}.safetensors" for i in range(12)}
        for key, shard in shards.items():
            write_safetensors(
                f"{model}/{shard}", {key: weights}, (model + key)[:2].encode() * 10_000
            )
        Path(model, "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
        cli("quantize", model)
        # An output that equals its original is never replaced, so these are made to differ.
        parts = members(f"{model}.uniq")
        manifest = json.loads(parts["quant.json"]) | {"source_fingerprints": []}
        write_zip(f"{model}.uniq", parts | {"quant.json": json.dumps(manifest)})
    return [contents("a"), contents("b")]


def start(cli, *arguments):
    return subprocess.Popen(
        [cli.program, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


@pytest.mark.parametrize("shared_folder", [False, True])
def test_two_runs_to_one_folder_do_not_mix(cli, two_models, shared_folder):
    for turn in range(12):
        overwrites = ["--overwrite"] * (turn % 3 != 0)
        if turn % 3 != 2:
            remove("out")
        if shared_folder:
            Path("out/mine").mkdir(parents=True, exist_ok=True)
        runs = [start(cli, "dequantize", f"{m}.uniq", "-o", "out", *overwrites) for m in "ab"]
        statuses = [run.wait() for run in runs]
        winners = [model for model, status in zip(two_models, statuses, strict=True) if status == 0]
        assert contents("out") in winners
        assert overwrites or len(winners) == 1
        assert not list(Path().rglob(".uniquant-*"))


def test_an_earlier_folder_keeps_its_permissions(cli, root):
    source = root / "tests/golden/v1/saved-model.uniq"
    cli("dequantize", source, "-o", "out")
    for folder in ("out", "out/variables"):
        os.chmod(folder, 0o700)
    Path("out/fingerprint.pb").write_text("stale")
    cli("dequantize", source, "-o", "out/", "--overwrite")
    assert {os.stat(folder).st_mode & 0o777 for folder in ("out", "out/variables")} == {0o700}
    assert (os.listdir(), sorted(os.listdir("out"))) == (["out"], ["saved_model.pb", "variables"])

    shutil.rmtree("out/variables")
    os.remove("out/saved_model.pb")
    os.symlink("nowhere", "out/saved_model.pb")
    cli.fails("dequantize", source, "-o", "out", saying="already exists")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_at_any_moment_leaves_an_output_whole(cli, two_models, number):
    began = time.monotonic()
    cli("dequantize", "a.uniq", "-o", "out")
    duration = time.monotonic() - began
    for turn in range(40):
        run = start(cli, "dequantize", "ba"[turn % 2] + ".uniq", "-o", "out", "--overwrite")
        time.sleep(duration * turn / 30)
        run.send_signal(number)
        run.send_signal(number)
        run.wait()
        for stage in Path().rglob(".uniquant-*"):
            assert number == signal.SIGKILL
            shutil.rmtree(stage)
        assert contents("out") in two_models


def test_odd_paths_in_a_comma_decimal_locale(cli, root, tmp_path):
    locale = ["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"]
    subprocess.run(locale, check=True)
    german = {**os.environ, "LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    assert subprocess.check_output(["env", "printf", "%.1f", "1"], env=german) == b"1,0"
    folder = Path("Модель [1] (新) *?/a b")
    folder.mkdir(parents=True)
    for golden in ("saved-model", "tf-checkpoint", "keras-shards", "xgboost"):
        results = []
        for name, environment in (folder / "مدل {1}", german), (Path("plain"), None):
            source = root / f"tests/golden/v1/{golden}.uniq"
            cli("dequantize", source, "-o", name, env=environment)
            option = "--max-margin-error" if golden == "xgboost" else "--min-sqnr"
            options = [option, "0.5"] + ["--precision", "Mixed"] * (golden != "xgboost")
            cli("quantize", name, "-o", "x.uniq", "--overwrite", *options, env=environment)
            results.append(cli("inspect", "x.uniq", "--json", env=environment))
            remove(name)
        assert results[0] == results[1]
