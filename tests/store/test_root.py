import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hgdist import files
from hgdist.errors import InputError
from hgdist.store.root import Store


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="not an hgdist store"):
        Store.create(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_a_file_is_no_store(tmp_path):
    (tmp_path / "cohort.csv").write_text("mine")
    with pytest.raises(InputError):
        Store.create(tmp_path / "cohort.csv")
    assert (tmp_path / "cohort.csv").read_text() == "mine"


@pytest.mark.parametrize("marker", [json.dumps({"format": 2}), "[]", "{"])
def test_a_newer_or_unreadable_format_is_refused_and_kept(tmp_path, marker):
    (tmp_path / "hgdist.json").write_text(marker)
    with pytest.raises(InputError, match="Upgrade hgdist" if "2" in marker else "hgdist.json"):
        Store.create(tmp_path)
    assert (tmp_path / "hgdist.json").read_text() == marker


def test_reading_makes_no_store(tmp_path):
    with pytest.raises(InputError, match="no store"):
        Store.open(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError) as error:
        Store.create("s3://key:hunter2@bucket/store")
    assert "hunter2" not in str(error.value)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("./\\%a2EF :\0é", min_size=1) | st.text(min_size=150), min_size=2, max_size=2, unique=True))
def test_ids_stay_distinct_and_inside_their_folder(ids):
    first, second = map(files.safe_name, ids)
    assert first != second
    assert not {"/", "\\", "\0"} & set(first)
    assert not first.startswith(".")
    assert len(first.encode()) < 200


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    target = tmp_path / "table.csv"
    target.write_text("old")
    with pytest.raises(ZeroDivisionError), files.writing(str(target)) as file:
        file.write(np.zeros(10).tobytes())
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
