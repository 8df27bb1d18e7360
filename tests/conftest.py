import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


class Cli:
    program = os.path.abspath(os.environ.get("UNIQUANT", ROOT / "build/uniquant"))

    def run(self, *arguments, **options):
        return subprocess.run(
            [self.program, *arguments], capture_output=True, encoding="utf-8", **options
        )

    def __call__(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def report(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def fails(self, *arguments, saying, status=1, **options):
        """One line that names the cause, and no change to the working folder."""
        before = snapshot(Path.cwd())
        result = self.run(*arguments, **options)
        assert (result.returncode, result.stdout) == (status, "")
        assert saying in result.stderr
        assert result.stderr.count("\n") == 1
        assert snapshot(Path.cwd()) == before


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command, in an empty working folder."""
    monkeypatch.chdir(tmp_path)
    return Cli()


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def shared():
    """Public models that are not part of the project."""
    folder = ROOT.parent / "shared/models"
    if not folder.is_dir():
        pytest.skip("there is no ../shared")
    return folder
