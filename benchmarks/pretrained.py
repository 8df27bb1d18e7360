"""Compares pretrained models in packs and at a size target with ggml on the same tensors."""

import argparse
import gzip
import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import peers
import skimage.data
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

TEXT = Path("/usr/share/doc/jargon-text/jargon.txt.gz")
PHOTOS = ["astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry"]

# From a model's folder to its logits, a batch at a time, with the right answers if there are any.
Run = Callable[[Path], Iterator[tuple[torch.Tensor, torch.Tensor | None]]]


def read_text(folder: Path) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Thirty-two passages of 256 tokens, from all over the Jargon File."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    words = gzip.decompress(TEXT.read_bytes()).decode().split()
    for start in range(len(words) // 33, len(words) - 1000, len(words) // 33):
        tokens = tokenizer(" ".join(words[start : start + 300]), return_tensors="pt").input_ids
        yield model(tokens[:, :256]).logits[0], tokens[0, 1:257]


def see_photos(folder: Path) -> Iterator[tuple[torch.Tensor, None]]:
    """Forty crops of each of scikit-image's photographs."""
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    random = np.random.default_rng(1)
    for name in PHOTOS:
        photo = (getattr(skimage.data, name)() / 255 - settings["image_mean"]) / settings[
            "image_std"
        ]
        corners = random.integers(0, np.array(photo.shape[:2]) - 224, (40, 2))
        crops = np.stack([photo[y : y + 224, x : x + 224] for y, x in corners])
        yield model(torch.tensor(crops, dtype=torch.float32).permute(0, 3, 1, 2)).logits, None


def with_ggml(source: Path, target: Path, report: dict[str, Any], kinds: dict[int, str]) -> int:
    """The tensors that we quantize, along the same inputs, with a type for each of our widths.

    Returns their bytes.
    """
    tensors = load_file(source / "model.safetensors")
    size = 0
    for tensor in report["tensors"]:
        if "bits" not in tensor:
            continue
        values = tensors[tensor["name"]].float().numpy()
        is_transposed = tensor.get("channel_axes") == [1, 2]
        rows = values.T if is_transposed else values
        own, rows = peers.ggml(np.ascontiguousarray(rows), kinds[tensor["bits"]])
        tensors[tensor["name"]] = torch.tensor(rows.T if is_transposed else rows).contiguous()
        size += own
    shutil.copytree(source, target)
    save_file(tensors, target / "model.safetensors", {"format": "pt"})
    return size


def compare(run: Run, source: Path, restored: Path, expected: list[torch.Tensor]) -> str:
    before, after = (
        {
            name: values.float().numpy()
            for name, values in load_file(folder / "model.safetensors").items()
        }
        for folder in (source, restored)
    )
    changed = [name for name in before if (before[name] != after[name]).any()]
    signal = sum(np.square(before[name], dtype=np.float64).sum() for name in changed)
    noise = sum(np.square(before[name] - after[name], dtype=np.float64).sum() for name in changed)
    losses, divergences, agreements = [], [], []
    for (logits, answers), reference in zip(run(restored), expected, strict=True):
        logs = logits.log_softmax(1)
        divergences.append(float((reference.exp() * (reference - logs)).sum(1).mean()))
        agreements.append(float((reference.argmax(1) == logs.argmax(1)).float().mean()))
        if answers is not None:
            losses.append(float(torch.nn.functional.nll_loss(logs, answers)))
    sqnr = f"{10 * np.log10(signal / noise):.2f} dB" if changed else ""
    perplexity = f"{np.exp(np.mean(losses)):.2f}" if losses else ""
    return f"{sqnr} | {perplexity} | {np.mean(agreements):.1%} | {np.mean(divergences):.2g}"


def candidates(
    uniquant: Path, source: Path, scratch: Path, only_targets: bool
) -> Iterator[tuple[str, int, Path]]:
    """A name, the bytes of the quantized tensors, and the folder, which lasts until the next."""
    small, config, folder = scratch / "small.uniq", scratch / "config.json", scratch / "model"

    def ours(setting: dict[str, Any], *more: str) -> tuple[dict[str, Any], int]:
        config.write_text(json.dumps(setting))
        options = ["-o", str(small), "--overwrite", "--json", "--config", str(config), *more]
        report = json.loads(subprocess.check_output([uniquant, "quantize", source, *options]))
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.check_output([uniquant, "dequantize", small, "-o", folder])
        return report, sum(
            t["stored_bytes"] for t in report["tensors"] if t["codec"] in ("packs", "trellis")
        )

    def theirs(report: dict[str, Any], *kinds: str) -> tuple[str, int, Path]:
        shutil.rmtree(folder)
        size = with_ggml(source, folder, report, {4: kinds[0], 8: kinds[-1]})
        return ", small tensors ".join(kinds), size, folder

    for bits in ("4.5", "3"):
        yield f"`--target-bits {bits}`", ours({}, "--target-bits", bits)[1], folder
    default, size = ours({})
    yield "4 bits (the default)", size, folder
    yield theirs(default, "Q4_K")
    if any(tensor.get("bits") == 8 for tensor in default["tensors"]):
        yield theirs(default, "Q4_K", "Q8_0")
        if not only_targets:
            yield theirs(default, "Q4_0", "Q8_0")
    if only_targets:
        return
    yield theirs(default, "Q4_0")
    yield "4 bits, `Mse`", ours({"calibration": "Mse"})[1], folder
    if "gpt2" in str(source):
        yield (
            "4 bits, `wte` at 6",
            ours({"overrides": [{"layer": "wte", "qtype": "Int6"}]})[1],
            folder,
        )
    yield "8 bits", ours({"qtype": "Int8"})[1], folder
    yield theirs(default, "Q8_0")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uniquant", type=Path)
    parser.add_argument("--held-out", action="store_true", help="models that nothing was tuned on")
    arguments = parser.parse_args()
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()

    print("| Model | Weights | Their MB | SQNR | Perplexity | Same top answer | KL divergence |")
    print("|---" * 7 + "|")
    runs: dict[str, Run] = {"distilbert/distilgpt2": read_text, "microsoft/resnet-50": see_photos}
    if arguments.held_out:
        runs = {
            "HuggingFaceTB/SmolLM2-135M-Instruct": read_text,
            "google/vit-base-patch16-224": see_photos,
        }
    for name, run in runs.items():
        wanted = ["*.json", "*.txt", "model.safetensors"]
        source = Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["*/*"]))
        expected = [logits.log_softmax(1) for logits, _ in run(source)]
        print(f"| {name} | float32 | | {compare(run, source, source, expected)} |", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            for label, size, folder in candidates(
                arguments.uniquant, source, Path(scratch), arguments.held_out
            ):
                figures = compare(run, source, folder, expected)
                print(f"| | {label} | {size / 1e6:.2f} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
