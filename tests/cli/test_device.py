"""--device cuda, on a GPU if there is one, and on the simulator."""

import os
from pathlib import Path

import pytest

NO_GPU = ("no NVIDIA driver", "no CUDA GPU", "built without CUDA")


@pytest.fixture(params=["gpu", "simulated"])
def gpu_cli(request, cli, root):
    if request.param == "simulated":
        if "UNIQUANT_SIMULATED" not in os.environ:
            pytest.skip("the command was built without CUDA")
        cli.program = os.environ["UNIQUANT_SIMULATED"]
        return cli
    error = cli.run(
        "quantize", root / "examples/fashion.keras", "--dry-run", "--device=cuda"
    ).stderr
    if any(cause in error for cause in NO_GPU):
        pytest.skip(error)
    return cli


def assert_same_files(cli, model, *options, restoring=()):
    for device in ("cpu", "CUDA"):
        cli("quantize", model, "-o", f"{device}.uniq", "--device", device, *options)
        cli("dequantize", "cpu.uniq", "-o", f"{device}.out", "--device", device, *restoring)
    for suffix in (".uniq", ".out"):
        assert Path(f"CUDA{suffix}").read_bytes() == Path(f"cpu{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("options", "restoring"),
    [
        ([], []),
        (["--precision=INT8"], []),
        (["--quant-size=3", "--pack-size=18"], ["--literal", "--unbalanced"]),
    ],
)
def test_the_gpu_writes_the_files_of_the_cpu(gpu_cli, root, options, restoring):
    assert_same_files(gpu_cli, root / "examples/fashion.keras", *options, restoring=restoring)


def test_a_model_of_many_chunks(gpu_cli, shared):
    assert_same_files(gpu_cli, shared / "fashion/mlp.keras")


def test_without_a_gpu_the_error_says_so(cli, root):
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    model = root / "examples/fashion.keras"
    cli.fails("quantize", model, "-o", "a.uniq", "--device=cuda", saying="use the CPU", env=hidden)


def test_a_build_without_cuda_loses_nothing_else(cli, root):
    model = root / "examples/fashion.keras"
    cli("quantize", model, "-o", "a.uniq")
    cli.program = os.environ.get("UNIQUANT_WITHOUT_CUDA") or pytest.skip("there is only one build")
    cli("quantize", model, "-o", "b.uniq")
    assert Path("b.uniq").read_bytes() == Path("a.uniq").read_bytes()
    cli.fails("dequantize", "b.uniq", "--device=cuda", saying="built without CUDA")


def test_an_unknown_device(cli, root):
    model = root / "examples/fashion.keras"
    cli.fails("quantize", model, "--device=tpu", saying="{cpu,cuda}", status=2)
