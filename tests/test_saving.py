import os
import stat
import sys

import pytest

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.portable import write_portable, writing
from penchant.saving import whole_or_nothing
from tests.known_models import SHOP, release
from tests.servers import Process, wait_for


def test_an_interrupted_export_leaves_the_file_that_was_there(tmp_path, monkeypatch):
    def interrupted(*_):
        yield b"{"
        raise KeyboardInterrupt

    (path := tmp_path / "weights.json").write_text("earlier")
    monkeypatch.setattr(writing, "to_portable", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_portable(path, Model(Spec(("food",))), {})
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with whole_or_nothing(path) as file:
            file.write(b"weights")
        assert (reader.read(), stat.S_ISFIFO(path.stat().st_mode)) == (b"weights", True)


@pytest.mark.parametrize("name", ["scores.csv.gz", "scores.parquet"])
def test_sigterm_during_score_leaves_the_folder_as_it_was(tmp_path, running, name):
    release(tmp_path / "registry", "shop", SHOP)
    (rows := tmp_path / "rows.csv").write_text("city,age\n" + "Paris,31\n" * 10_000_000)
    (folder := tmp_path / "out").mkdir()
    (folder / name).write_text("earlier")
    command = [sys.executable, "-m", "penchant", "score", "shop", rows, "--out", folder / name]
    score = running(
        Process(command, tmp_path / "log", {"PENCHANT_REGISTRY": tmp_path / "registry"})
    )
    wait_for(lambda: any(path.stat().st_size for path in folder.glob(".*")), 180)
    assert score.stop() == 143
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {name: b"earlier"}
    assert score.said() == ""
