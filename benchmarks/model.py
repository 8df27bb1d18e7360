"""Times the command on a large Keras model, in turns with a synced copy of that file."""

import argparse
import statistics
import subprocess
import time
from pathlib import Path

WIDTHS = [8192, 4096, 4096, 2048, 1024, 512, 256, 128, 64, 32, 16]


def make_model(path: Path, times: int) -> None:
    """Uni-Quant's benchmark model of 62 M parameters, or one with `times` as many."""
    import keras

    keras.utils.set_random_seed(1)
    model = keras.Sequential([keras.Input((83,))])
    for width in WIDTHS:
        model.add(keras.layers.Dense(round(width * times**0.5), activation="relu"))
        model.add(keras.layers.LayerNormalization())
    model.add(keras.layers.Dense(1))
    model.save(path)


def measure(command: list[str | Path], output: Path) -> tuple[float, float]:
    """The seconds and the peak resident MiB of one run that writes a new file."""
    output.unlink(missing_ok=True)
    subprocess.run(["sync"], check=True)
    start = time.perf_counter()
    result = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uniquant", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=1, help="the model's size, in 62 M parameters")
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()

    folder: Path = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / f"dense-{arguments.times}.keras"
    if not model.exists():
        make_model(model, arguments.times)
    copy, small, restored = folder / "copy", folder / "small.uniq", folder / "restored.keras"
    commands: dict[str, tuple[list[str | Path], Path]] = {
        "dd": (["dd", f"if={model}", f"of={copy}", "bs=4M", "conv=fsync"], copy),
        "quantize": ([arguments.uniquant, "quantize", model, "-o", small], small),
        "dequantize": ([arguments.uniquant, "dequantize", small, "-o", restored], restored),
    }
    rounds = [
        {name: measure(*command) for name, command in commands.items()}
        for _ in range(arguments.runs)
    ]
    print(f"{model.stat().st_size / 1e6:.0f} MB to {small.stat().st_size / 1e6:.1f} MB\n")
    print("| Command | Median seconds | Times dd | Peak MiB |\n|---|---|---|---|")
    seconds = {name: statistics.median(run[name][0] for run in rounds) for name in commands}
    for name, median in seconds.items():
        peak = max(run[name][1] for run in rounds)
        print(f"| {name} | {median:.3f} | {median / seconds['dd']:.2f} | {peak:.0f} |")
    for path in (copy, small, restored):
        path.unlink()


if __name__ == "__main__":
    main()
