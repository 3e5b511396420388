import csv
import datetime
import io
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hgdist.errors import InputError
from hgdist.readers import tables, workbooks
from hgdist.readers.cohort import read_cohort
from hgdist.readers.tables import read_table, to_csv_bytes
from hgdist.settings import Settings

CLEAN = "slide,patient,grade,mpp\na.svs,007,1,0.25\nb.svs,Zoë,3,0.5\n"
ROWS = [["slide", "patient", "grade", "mpp"], ["a.svs", "007", 1, 0.25], ["b.svs", "Zoë", 3.0, 0.5]]


@pytest.fixture
def read(tmp_path):
    def read(data, name="cohort.csv", **columns):
        (tmp_path / "a.svs").touch()
        (tmp_path / "b.svs").touch()
        (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return read_cohort(tmp_path / name, Settings(columns=columns), labelled=True).to_pandas()

    return read


def workbook(rows, edit=lambda sheet: None):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    edit(book.active)
    book.save(buffer)
    return buffer.getvalue()


def test_a_table_as_people_save_it_equals_the_clean_one(read):
    semicolons = CLEAN.replace(",", ";").replace("0.", "0,")
    saved = {
        "semicolons": semicolons,
        "separator line": "sep=;\n" + semicolons,
        "tabs": CLEAN.replace(",", "\t"),
        "byte-order mark": "\ufeff" + CLEAN,
        "windows": CLEAN.replace("\n", "\r\n"),
        "old mac": CLEAN.replace("\n", "\r"),
        "title": "Slides of 2024, by patient,,\n\n" + CLEAN,
        "title that is a header": "Slide\n" + CLEAN,
        "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
        "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
        "spaces": CLEAN.replace(",", "\xa0, "),
        "two files joined": CLEAN.replace("b.svs", "slide,patient,grade,mpp\nb.svs"),
        "decomposed accents": CLEAN.replace("ë", "e\u0308"),
        "row names": '"","slide","patient","grade","mpp"\n"1","a.svs","007",1,0.25\n"2","b.svs","Zoë",3,0.5',
        "workbook": workbook([["Our cohort"], [], *ROWS]),
        "parquet": pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_parquet(),
    }
    for name, data in saved.items():
        pd.testing.assert_frame_equal(read(data), read(CLEAN), obj=name)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        ("slide,grade\n", "has no rows"),
        (CLEAN.encode("cp1252"), "line 3: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("0.25", "0,25"), "row 2 has 5 cells"),
        (CLEAN.replace("007,", ""), "row 2 has 3 cells"),
        (CLEAN.replace("007,1,0.25", "007,3,1,"), "row 2 has 5 cells"),
        (CLEAN.replace("007", '"007'), "unclosed quote"),
        (CLEAN.replace("mpp", "grade"), "more than one column called 'grade'"),
        (CLEAN.partition("\n")[2], "no header row"),
        (b"\xd0\xcf\x11\xe0 and so on", "old .xls"),
        (b"PK\x03\x04 and so on", "not a readable .xlsx"),
        (b"PAR1 and so on", "not a readable Parquet"),
    ],
)
def test_an_unclear_file_gets_its_cause(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_workbook_cells_are_read_as_shown(read):
    def edit(sheet):
        sheet["B2"] = 7
        sheet["B2"].number_format = "000"
        sheet.merge_cells("D2:D3")
        sheet.parent.create_sheet("Notes", 0).append(["Ask about b"])

    slides = read(workbook(ROWS, edit), "cohort.xlsx")
    assert (slides.patient.tolist(), slides.mpp.tolist()) == (["007", "Zoë"], [0.25, 0.25])


@pytest.mark.parametrize(
    ("cell", "value", "cause"),
    [("B2", datetime.date(2024, 1, 2), "row 2: Excel holds patient as the date"), ("C3", "=1+2", "row 3: .*without")],
)
def test_workbook_cells_that_lost_what_was_typed(read, cell, value, cause):
    with pytest.raises(InputError, match=cause):
        read(workbook(ROWS, lambda sheet: sheet.__setitem__(cell, value)), "cohort.xlsx")


def test_one_of_several_sheets_must_be_chosen(read):
    data = workbook(ROWS, lambda sheet: sheet.parent.copy_worksheet(sheet).__setitem__("B2", "new"))
    with pytest.raises(InputError, match="several tables: Sheet, Sheet Copy"):
        read(data, "cohort.xlsx")
    assert read(data, "cohort.xlsx", sheet="Sheet Copy").patient[0] == "new"


@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [(tables, "MAX_ROWS", 1), (tables, "MAX_MB", 0), (workbooks, "MAX_UNPACKED_MB", 0), (workbooks, "MAX_CELLS", 5)],
)
def test_limits_are_stated(read, monkeypatch, module, limit, value):
    monkeypatch.setattr(module, limit, value)
    with pytest.raises(InputError, match=f"limit of {value} "):
        read(workbook(ROWS), "cohort.xlsx")


def test_damaged_tables_end_in_a_result_or_a_clear_error(read):
    rng, refused = random.Random(0), 0
    for whole in (CLEAN.encode(), workbook(ROWS), pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_parquet()):
        for turn in range(40):
            data = bytearray(whole[: rng.randrange(1, len(whole))] if turn % 4 == 0 else whole)
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            try:
                assert len(read(bytes(data))) == 2
            except InputError:
                refused += 1
    assert 30 < refused < 120


def test_exported_text_is_inert_and_numbers_are_untouched():
    frame = pd.DataFrame({"id": ["=cmd()", "+a", "-a", "@a", "-1.5", None], "=x": [-1.5, 2, 3, 4, 5, np.nan]})
    expected = b"id,'=x\n'=cmd(),-1.5\n'+a,2.0\n'-a,3.0\n'@a,4.0\n-1.5,5.0\n,\n"
    assert to_csv_bytes(frame) == to_csv_bytes(frame.astype({"id": "category"})) == expected
    assert to_csv_bytes(frame, header=False) == expected.partition(b"\n")[2]
    assert frame.id[0] == "=cmd()"
    assert len(list(csv.reader(io.StringIO(to_csv_bytes(pd.DataFrame({"id": ["a\r=b"]})).decode(), newline="")))) == 2


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("'=+-@\",; \t\n0e.aé", min_size=1, max_size=6).map(str.strip), min_size=1, max_size=4))
def test_exported_ids_read_back(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("export") / "table.csv"
    path.write_bytes(to_csv_bytes(pd.DataFrame({"slide": ids, "value": -1.0})))
    assert read_table(path, score=lambda header: int("slide" in header), needs="slide").frame.slide.tolist() == ids
