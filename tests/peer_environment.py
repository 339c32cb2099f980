"""An environment of its own for a program whose pins, or whose Python, are older than ours."""

import subprocess
import sys
from pathlib import Path


class PeerEnvironment:
    """`python` is a range of versions. uv takes one from PATH, or else downloads one."""

    def __init__(self, python, package, *others):
        self._python, self._packages = python, [package, *others]
        self._folder = Path(sys.prefix, "peers", package.replace("==", "-"))
        self.bin, self.finished = self._folder / "bin", self._folder / "finished"

    def make(self):
        if self.finished.exists():
            return
        for arguments in (
            ["venv", "--clear", "--no-project", "--python", self._python, self._folder],
            ["pip", "install", "--python", self._folder, *self._packages],
        ):
            subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)
        self.finished.touch()
