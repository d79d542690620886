import pytest

from abline.data import read
from abline.data.files import delimited


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.fixture(params=["loaded", "streamed"])
def both_ways(request, monkeypatch):
    """Run the test on the file loaded whole, and again streamed in small pieces."""
    if request.param == "streamed":
        monkeypatch.setattr(read, "SMALL_BYTES", 0)
        monkeypatch.setattr(delimited, "PIECE_BYTES", 200)
