import pytest
from hypothesis import settings

from abline.data import source

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def chunk_rows(monkeypatch):
    """Call it to set the size of the chunks that sources yield."""
    return lambda rows: monkeypatch.setattr(source, "CHUNK_ROWS", rows)
