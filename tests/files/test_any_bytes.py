import contextlib
import io

from hypothesis import given, settings
from hypothesis import strategies as st

import abline as ab

PIECES = [
    *',;\t|"\n\n\n\r #.-%€\x00',
    "y",
    "x",
    "1",
    "2.5",
    "1,234",
    "NA",
    "total",
    "sep=",
    "01/02/2024",
    "1e999",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
TABLES = st.builds("y,x\n1,2\n{}\n3,5\n4,9{}".format, TEXTS, st.sampled_from(["", "\n", '"']))
ENCODED = st.builds(str.encode, TEXTS | TABLES, st.sampled_from(["utf-8", "utf-16", "cp1252"]))
STARTS = st.sampled_from([b"", b"PAR1", b"ARROW1", b"PK\x03\x04", b"\x1f\x8b", b"\xff\xfe", b"$FL2"])


@settings(max_examples=400)
@given(ENCODED | st.builds(bytes.__add__, STARTS, st.binary(max_size=60)))
def test_any_bytes_give_a_table_or_an_abline_error(content):
    with contextlib.suppress(ab.AblineError):
        table = ab.read(io.BytesIO(content))
        assert table.width > 0 and table.height <= len(content)
