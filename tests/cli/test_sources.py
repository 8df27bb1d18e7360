"""Rules for the source tree itself."""

import json
import re

# Each includes only those before it.
LAYERS = """error value pack entropy cpu tensor quantize xtensor linear io config calibration cuda
cuda_device trellis compress trees codecs container adapters model inference""".split()  # noqa: SIM905


def test_no_include_points_upward(root):
    library = root / "include/uniquant"
    for path in library.rglob("*.*"):
        own = LAYERS.index(path.relative_to(library).parts[0].split(".")[0])
        for layer in re.findall(r'#include "uniquant/(\w+)', path.read_text()):
            assert LAYERS.index(layer) <= own, path


def test_every_codec_and_adapter_has_a_golden_file(cli, root):
    library = root / "include/uniquant"
    reports = [cli.report("inspect", path) for path in (root / "tests/golden").rglob("*.uniq")]
    codecs = "".join(path.read_text() for path in library.glob("codecs/*.hpp"))
    stored = {tensor["codec"] for report in reports for tensor in report["tensors"]}
    assert stored == set(re.findall(r'string_view id = "(.+?)"', codecs))
    adapters = "".join(path.read_text() for path in library.glob("adapters/*.hpp"))
    formats = re.findall(r'(?:adapter\{\s*|  \{|>\(|_format = )"([a-z5-]+)"[,;]', adapters)
    assert {report["format"] for report in reports} == set(formats)


def test_the_packages_agree(cli, root):
    port = json.loads((root / "vcpkg.json").read_text())
    recipe = (root / "conanfile.py").read_text()
    assert cli("--version").strip() == port["version"] == re.search('version = "(.*)"', recipe)[1]
    components = re.search(r"all_components (.*)\)", (root / "cmake/components.cmake").read_text())
    options = re.findall(r'^    "(\w+)": (?:\[|[A-Z])', recipe, re.M)
    assert components[1].split() == list(port["features"]) == options
