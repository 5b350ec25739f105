import csv

import pandas as pd
import pytest

from segtrust.io.tables import write_csv, write_table


def read(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-1", "@cmd", "\t=1", "\r=1", "  =1"])
def test_formulas_stay_text(tmp_path, text):
    write_csv(tmp_path / "a.csv", [text, "b"], [[text, -1.5]])
    assert read(tmp_path / "a.csv") == [[f"'{text}", "b"], [f"'{text}", "-1.5"]]


def test_other_text_and_numbers_come_back_as_they_were(tmp_path):
    table = pd.DataFrame({"name": ['a,"b"\nc', "Straße", "a=b"], "x": [0.25, None, -3], "n": [1, -2, 10**12]})
    write_table(tmp_path / "a.csv", table)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), table)
