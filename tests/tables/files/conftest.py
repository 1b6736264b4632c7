import pytest

from weald.tables.files import reading


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes, and gives the path."""

    def save(content, encoding="utf-8"):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a short file span many blocks."""
    monkeypatch.setattr(reading, "BATCH_BYTES", 64)
