import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import penchant

PACKAGE = Path(penchant.__file__).parent
MODULES = {
    "base": "UNIT = 1\n",
    "sizes": "from penchant import base\n\nSIZE = 10 * base.UNIT\n",
    "probe": (
        "from penchant.model.compiled import kernel\n"
        "from penchant.sizes import (\n    SIZE,\n)\n\n"
        "@kernel\ndef size():\n    return SIZE\n"
    ),
}
SCRIPT = "from penchant.probe import size; print(size(), len(size.stats.cache_misses))"


@pytest.fixture
def package(tmp_path):
    folder = shutil.copytree(PACKAGE, tmp_path / "penchant", ignore=shutil.ignore_patterns("__py*"))
    for name, source in MODULES.items():
        (folder / f"{name}.py").write_text(source)
    return folder


def run(package, **variables):
    """What the kernel returns, and whether it had to be compiled."""
    home = str(package.parent)
    variables = os.environ | {"PYTHONPATH": home, "NUMBA_CACHE_DIR": f"{home}/kernels"} | variables
    size, misses = subprocess.check_output([sys.executable, "-Bc", SCRIPT], env=variables).split()
    return int(size), bool(int(misses))


def test_a_kernel_follows_what_it_imports_and_nothing_else(package):
    unusable = {"NUMBA_CACHE_DIR": str(package / "base.py")}  # So numba picks a folder itself.
    assert run(package, **unusable) == (10, True)
    for name in ("errors.py", "model/learning.py", "cli/train.py"):
        with (package / name).open("a") as file:
            file.write("# An edit.\n")
    assert run(package, **unusable) == (10, False)
    (package / "base.py").write_text("UNIT = 2\n")
    assert run(package, **unusable) == (20, True)


def test_two_cpus_share_a_folder_but_no_file(package):
    run(package)
    own = {path: path.read_bytes() for path in package.parent.rglob("*.nb?")}
    assert run(package, NUMBA_CPU_NAME="generic") == (10, True)
    assert len(own) == 2
    assert own == {path: path.read_bytes() for path in own}


def test_every_import_of_ours_has_the_form_that_the_cache_follows():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Import):
                assert not any(one.name.startswith("penchant") for one in node.names), path
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
