import os

import pytest
from hypothesis import settings

# The tests run in parallel, so threads within each would only compete.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def chunk_rows(monkeypatch):
    """Call it to set the size of the chunks that sources yield."""
    return lambda rows: monkeypatch.setattr("abline.data.source.CHUNK_ROWS", rows)
