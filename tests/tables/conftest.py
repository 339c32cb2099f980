import pytest

from penchant.tables import columns
from penchant.tables.examples import Choices, Examples
from penchant.tables.formats import open_table, parquet, text
from penchant.tables.options import ReadOptions


@pytest.fixture
def table(tmp_path):
    def table(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, ReadOptions(**options))

    return table


@pytest.fixture
def read(table):
    """Each row's features as the encoder gets them, and the labels. `read.notes` has the notes."""

    def read(content, declared=None, **flags):
        options = {name: flags.pop(name) for name in ReadOptions._fields if name in flags}
        source = table(content, **options) if isinstance(content, str | bytes) else content
        examples = Examples(source, Choices(**flags), declared)
        batch = examples.read()
        rows, read.notes = batch.rows(), " ".join(examples.notes)
        return [rows.features(row) for row in range(rows.size)], batch.labels.tolist()

    return read


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(columns, "SAMPLE_ROWS", 2)
    monkeypatch.setattr(parquet, "CELLS", 2)
    monkeypatch.setattr(text, "BLOCK_BYTES", 8)
