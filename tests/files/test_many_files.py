"""Files that start like the one before are not searched again, and must be read no differently."""

import pytest

import abline as ab

ROWS = "y,x,g\n1.5,2,a\n2.5,3,b\n4.5,7,a\n3.5,5,b\n"


def folder(tmp_path, last):
    for number, text in enumerate([ROWS, ROWS, last]):
        (tmp_path / f"part{number}.csv").write_bytes(text.encode("cp1252"))
    return tmp_path / "part*.csv"


@pytest.mark.parametrize(
    "last",
    [
        ROWS + "Source: a survey of 2020,,\n",
        ROWS + "\n\n",
        ROWS.replace("\n2.5", "\n# a remark\n2.5"),
        "Title\n\n" + ROWS,
    ],
)
def test_a_later_file_keeps_its_own_layout(last, tmp_path):
    assert ab.read(folder(tmp_path, last))["y"].to_list() == [1.5, 2.5, 4.5, 3.5] * 3


def test_a_later_file_keeps_its_own_encoding(tmp_path):
    assert ab.read(folder(tmp_path, ROWS.replace(",b", ",Café crème")))["g"][-1] == "Café crème"


def test_a_total_in_a_later_file_is_refused(tmp_path):
    with pytest.raises(ab.AblineError, match=r"looks like a total.*part2"):
        ab.read(folder(tmp_path, ROWS + "12,17,Total\n"))


def test_files_that_are_parsed_together_keep_their_own_lines(tmp_path):
    with pytest.raises(ab.AblineError, match=r"'2\.5x' in line 3 of .*part2"):
        ab.read(folder(tmp_path, ROWS.replace("2.5", "2.5x")))


def test_a_last_row_of_sums_is_refused_without_a_label(tmp_path):
    with pytest.raises(ab.AblineError, match=r"line 6 of .*part2.*the sum of the cells above"):
        ab.read(folder(tmp_path, ROWS + "12,17,a\n"))
