import os
import stat

import pytest

from penchant.model.model import Model
from penchant.model.spec import Spec
from penchant.registry.portable import write_portable, writing
from penchant.saving import whole_or_nothing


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
