"""Times the command on models of each format, in turns with a synced copy of their files."""

import argparse
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from sources import CASES, WRITERS

Command = list[str | Path]


def measure(commands: list[Command]) -> tuple[float, float]:
    """The seconds and the peak resident MiB."""
    subprocess.run(["sync"], check=True)
    start = time.perf_counter()
    results = [
        subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
        for command in commands
    ]
    return time.perf_counter() - start, max(int(r.stderr.split()[-1]) for r in results) / 1024


def run_once(uniquant: Path, source: Path, scratch: Path) -> list[tuple[float, float]]:
    """The copy, quantizing and restoring, each to new files."""
    files = [path for path in source.rglob("*") if path.is_file()]
    small = scratch / "small.uniq"
    scratch.mkdir()
    try:
        copy = measure(
            [
                ["dd", f"if={path}", f"of={scratch / path.name}", "bs=4M", "conv=fsync"]
                for path in files
            ]
        )
        for path in files:
            (scratch / path.name).unlink()
        model = files[0] if len(files) == 1 else source
        return [
            copy,
            measure([[uniquant, "quantize", model, "-o", small]]),
            measure([[uniquant, "dequantize", small]]),
        ]
    finally:
        shutil.rmtree(scratch)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("uniquant", type=Path)
    parser.add_argument("folder", type=Path, help="which keeps the models")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["62M"])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    parser.add_argument("--runs", type=int, default=9)
    arguments = parser.parse_args()

    print(
        "| Model | Format | Synced copy | quantize | dequantize | Peak MiB |\n" + "|---" * 6 + "|"
    )
    for case in arguments.cases:
        for name in arguments.formats:
            source: Path = arguments.folder / f"{case}-{name}"
            if not source.exists():
                unfinished = source.with_suffix(".part")
                unfinished.mkdir(parents=True, exist_ok=True)
                WRITERS[name](unfinished, CASES[case])
                unfinished.rename(source)
            rounds = [
                run_once(arguments.uniquant, source, arguments.folder / "scratch")
                for _ in range(arguments.runs)
            ]
            copy, *ours = (statistics.median(run[i][0] for run in rounds) for i in range(3))
            times = " | ".join(f"{seconds:.2f} s ({seconds / copy:.1f} x)" for seconds in ours)
            peaks = "; ".join(f"{max(run[i][1] for run in rounds):.0f}" for i in (1, 2))
            print(f"| {case} | {name} | {copy:.2f} s | {times} | {peaks} |", flush=True)


if __name__ == "__main__":
    main()
