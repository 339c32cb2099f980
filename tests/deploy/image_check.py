"""Builds the image and runs the service from it. It takes minutes, so only a run that names this
file collects it. It needs root, and Debian's buildah, debootstrap and qemu-user-static.

Unless BASE_IMAGE names a base to pull, one is made of Debian and conda-forge's build of the
Dockerfile's Python, which needs micromamba.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import time
from pathlib import Path

import httpx
import psutil
import pytest

from tests.servers import Process, free_port, program, wait_for

pytestmark = pytest.mark.timeout(1800)

PROJECT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "penchant"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
TRACED = ["NUMBA_DEBUG_CACHE=1", "PYTHONUNBUFFERED=1"]
# `buildah run` cannot start on a read-only root, so this does what a container runtime would.
READ_ONLY = """set -e
root=$1 scratch=$2; shift 2
mount --bind -o ro "$root" "$root"
for folder in tmp data; do mount --bind "$scratch/$folder" "$root/$folder"; done
for folder in dev proc; do mount --rbind "/$folder" "$root/$folder"; done
exec chroot "$root" "$@"
"""


class Buildah:
    def __init__(self, folder):
        places = ["--root", folder / "images", "--runroot", folder / "run"]
        self.command = [program("buildah"), "--storage-driver", "vfs", *places]

    def __call__(self, *arguments):
        done = subprocess.run([*self.command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


def stand_in_base(buildah):
    (version,) = re.findall(r"BASE=\S+/python:([\d.]+)", (PROJECT / "Dockerfile").read_text())
    root = CACHE / f"debian-python-{version}"
    if not (root / "complete").exists():
        shutil.rmtree(root, ignore_errors=True)
        debian = ["--variant=minbase", "--include=ca-certificates", "bookworm", root]
        python = ["--prefix", root / "opt/python", "--relocate-prefix", "/opt/python", "--no-pyc"]
        python += ["--channel", "conda-forge", f"python={version}", "pip"]
        for command in (
            [program("debootstrap"), *debian],
            [program("micromamba"), "create", "--yes", "--always-copy", *python],
        ):
            subprocess.run(command, check=True, capture_output=True)
        for archive in root.glob("var/cache/apt/archives/*.deb"):
            archive.unlink()
        (root / "complete").touch()
    container = buildah("from", "scratch")
    buildah("copy", container, root, "/")
    buildah("copy", container, CERTIFICATES, CERTIFICATES)  # It trusts what this machine trusts.
    path = "PATH=/usr/local/bin:/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin"
    buildah("config", "--env", path, "--env", f"PIP_CERT={CERTIFICATES}", container)
    buildah("commit", "--rm", container, "localhost/base")
    return "localhost/base"


class Image:
    def __init__(self, buildah, name):
        self.config = json.loads(buildah("inspect", "--type", "image", name))["OCIv1"]["config"]
        container = buildah("from", "--pull-never", name)
        self.root = Path(buildah("mount", container))
        self.under_buildah = [*buildah.command, "run", "--isolation=chroot", container, "--", "env"]

    def read_only(self, scratch):
        """Like `under_buildah`, the start of a command: variables may follow, then a program."""
        user, group = self.config["User"].split(":")
        mounts = ["unshare", "--mount", "sh", "-c", READ_ONLY, "sh", self.root, scratch]
        login = ["setpriv", f"--reuid={user}", f"--regid={group}", "--clear-groups"]
        return [*mounts, *login, "env", "-i", "-C", self.config["WorkingDir"], *self.config["Env"]]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    buildah = Buildah(tmp_path_factory.mktemp("buildah"))
    base = os.environ.get("BASE_IMAGE") or stand_in_base(buildah)
    buildah("bud", "--isolation=chroot", f"--build-arg=BASE={base}", "--tag=penchant", PROJECT)
    yield Image(buildah, "localhost/penchant")
    buildah("rm", "--all")
    buildah("rmi", "--all")


@pytest.fixture
def read_only(image, tmp_path):
    for folder in (tmp_path / "tmp", tmp_path / "data"):
        folder.mkdir()
        os.chown(folder, 10001, 10001)
    return image.read_only(tmp_path)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    return done.stdout + done.stderr


def kernels(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.nb[ci]")}


@pytest.fixture
def serve_and_learn(image, tmp_path, running, record_property):
    """Runs the image's own command until its tables have grown, and returns what it said."""

    def go(*start):
        penchant, port = image.config["Entrypoint"], free_port()
        assert "released shop" in run(*start, *penchant, "create", "shop", "--categories=a,b")
        place = ["PENCHANT_HTTP_HOST=127.0.0.1", f"PENCHANT_HTTP_PORT={port}"]
        command = [*start, *place, *TRACED, *penchant, *image.config["Cmd"]]
        started = time.monotonic()
        service = running(Process(command, tmp_path / "service.log"))
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
                wait_for(lambda: service.child.poll() or http.get("/readyz").is_success, 300)
                record_property("seconds_to_ready", round(time.monotonic() - started, 1))
                use(http)
        finally:
            outer = psutil.Process(service.child.pid)
            inner = [outer, *outer.children(recursive=True)]
            [one for one in inner if one.cmdline()[-1:] == ["serve"]][-1].terminate()
        assert service.child.wait(60) == 0, service.said()
        return service.said()

    return go


def use(http):
    shop = "/v1/models/shop"
    events = [
        {"id": str(n), "features": {"city": f"c{n}", "age": n % 80}, "labels": {"a": 1, "b": 0}}
        for n in range(2000)
    ]
    request = {"id": "seen", "features": {"city": "c1", "age": 1}}
    assert http.post(f"{shop}/feedback", json=events).status_code == 202
    wait_for(lambda: http.get(shop).json()["learning"]["examples"] == 2000, 300)
    assert http.post(f"{shop}/decide", json=request).json()["decisions"] == {"a": True, "b": False}
    assert http.post(f"{shop}/feedback", json={"id": "seen", "clicked": ["a"]}).status_code == 202
    assert http.post(f"{shop}/explain", json={"features": request["features"]}).is_success
    for page in ("/", "/metrics", "/openapi.json"):
        assert http.get(page).is_success


def test_it_serves_and_learns_under_buildah(image, serve_and_learn):
    assert run(*image.under_buildah, "id", "-u") == "10001\n"
    assert "data saved" not in serve_and_learn(*image.under_buildah)


def test_nothing_compiles_on_a_read_only_root(image, read_only, serve_and_learn, tmp_path):
    assert "Read-only file system" in run(*read_only, "touch", "/var/tmp/file")
    said = serve_and_learn(*read_only)
    assert "data loaded" in said
    assert [line for line in said.splitlines() if "data saved" in line] == []
    assert kernels(tmp_path / "tmp/penchant-kernels") == kernels(image.root / "opt/kernels")


def test_compiling_would_be_noticed(read_only, serve_and_learn):
    assert "data saved" in serve_and_learn(*read_only, "NUMBA_CPU_FEATURES=+sse2")


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates an old x86 CPU")
def test_nothing_compiles_on_another_cpu(read_only, tmp_path):
    script = """
import llvmlite.binding
from penchant.online import warmup
warmup.warm_scoring(), warmup.warm_learning()
print("ran on", llvmlite.binding.get_host_cpu_name())
"""
    shutil.copy(program("qemu-x86_64-static"), tmp_path / "tmp/qemu")
    assert "Usage" in run(*read_only, "penchant", "--help")  # This puts the kernels in /tmp.
    python = ["/tmp/qemu", "-cpu", "Nehalem", "/opt/venv/bin/python", "-c", script]
    said = run(*read_only, *TRACED, "NUMBA_CACHE_DIR=/tmp/penchant-kernels", *python)
    assert "ran on nehalem" in said
    assert "data loaded" in said
    assert "data saved" not in said
