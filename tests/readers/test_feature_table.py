import numpy as np
import pandas as pd
import pytest

from hgdist.errors import InputError
from hgdist.readers.cohort import read_feature_table
from hgdist.readers.tables import to_csv_bytes
from hgdist.settings import Settings

DCIS = Settings(study="dcis", label="diagnosis")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "patient": np.repeat([1, 2, 3, 4, 5], 2),
            "diagnosis": ["UDH"] * 4 + ["DCIS"] * 6,
            "Mean_area": rng.normal(size=10),
            "Mean_flat": 1,
            "SD_area": [np.nan, *rng.normal(size=9)],
        }
    )


@pytest.fixture
def read(tmp_path):
    def read(text, settings=DCIS):
        (tmp_path / "features.csv").write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return read_feature_table(tmp_path / "features.csv", settings)

    return read


def test_the_dcis_papers_table(data):
    path = data / "dcis-table/features.csv"
    table, plain = read_feature_table(path, DCIS), pd.read_csv(path)
    pd.testing.assert_frame_equal(table.features, plain.drop(columns=["patient", "site", "diagnosis"]).astype(float))
    assert table.features.shape == (167, 392)
    assert table.cases[["patient", "site", "diagnosis"]].equals(plain[["patient", "site", "diagnosis"]])


def test_only_measurements_become_features(frame, read):
    names = ["slide", "id", "grade", "her2", "site", "mpp", "nuclei", "tissue_um2", "Sample ID", "MRN", "Unnamed: 0"]
    names += ["x_um", "y_um", "size_um", "piece", "cohort"]
    others = {name: [2, 1, 3, 3, 2, 1, 1, 2, 3, 1] for name in names}
    wide = frame.assign(**others, Case=frame.patient, serial=range(10), code=[0] * 4 + [1] * 6, note="text")
    settings = DCIS.model_copy(update={"validate_on": "cohort=3"})
    for table in (read(wide.to_csv(), settings), read_feature_table(wide, settings)):
        pd.testing.assert_frame_equal(table.features, frame.iloc[:, 2:].astype(float))
        assert table.cases.size_um.tolist() == table.cases.x_um.tolist() == others["size_um"]
        assert "serial, code, note" in table.notes[0]


@pytest.mark.parametrize(("label", "code"), [("", np.nan), ("DCIS", np.nan), ("dcis", 1)])
def test_the_label_under_a_code_is_no_feature_though_a_row_is_blank_or_spelt_otherwise(frame, label, code):
    coded = frame.assign(diagnosis=[*frame.diagnosis[:9], label], code=[0] * 4 + [1] * 5 + [code])
    assert list(read_feature_table(coded, DCIS).features) == ["Mean_area", "Mean_flat", "SD_area"]


@pytest.mark.parametrize(
    ("grades", "codes"),
    [
        (["G1", "1", "G3", "high", "3"], [0, 0, 1, 1, 1]),
        (["4", "5", "8", "9", "9"], [4, 5, 8, 9, 9]),
        (["low", "low", "high", "high", ""], [0, 0, 1, 1, 0]),
    ],
)
def test_a_joined_label_under_a_code_is_no_feature(frame, grades, codes):
    coded = frame.drop(columns="diagnosis").assign(code=np.repeat(codes, 2))
    clinical = pd.DataFrame({"patient": range(1, 6), "grade": grades})
    table = read_feature_table(coded, Settings(label="grade"), labels=clinical)
    assert list(table.features) == ["Mean_area", "Mean_flat", "SD_area"]
    assert "would give grade away, and are not features: code" in table.notes[-1]
    named = Settings(label="grade", feature_columns=("code",))
    assert list(read_feature_table(coded, named, labels=clinical).features) == ["code"]
    with pytest.raises(InputError, match="no column of numbers"):
        read_feature_table(coded[["patient", "code"]], Settings(label="grade"), labels=clinical)


def test_a_code_that_fits_only_the_subgroup_is_no_feature_there(frame):
    coded = frame.assign(code=[0] * 4 + [1] * 4 + [0] * 2, site=["a"] * 8 + ["b"] * 2)
    assert "code" in read_feature_table(coded, DCIS).features
    assert "code" not in read_feature_table(coded, DCIS, where=["site=a"]).features


def test_joined_columns_are_not_features_and_rows_stay_aligned(frame):
    clinical = pd.DataFrame({"patient": [1, 2, 3, 4], "age": [50, 60, 70, 80], "er": ["neg", "pos", "pos", "neg"]})
    table = read_feature_table(frame, DCIS, labels=clinical, where=["er=pos"])
    pd.testing.assert_frame_equal(table.features, frame.iloc[2:6, 2:].astype(float).reset_index(drop=True))
    assert table.cases.case.tolist() == ["2", "2", "3", "3"]
    assert table.left_out.slide.tolist() == ["1", "4", "5"]


def test_features_can_be_named(frame):
    def chosen(*patterns):
        return list(read_feature_table(frame, Settings(label="diagnosis", feature_columns=patterns)).features)

    assert chosen("Mean_*") == ["Mean_area", "Mean_flat"]
    assert chosen("SD_area", "*_area") == ["Mean_area", "SD_area"]
    assert chosen("*") == ["Mean_area", "Mean_flat", "SD_area"]
    with pytest.raises(InputError, match="Did you mean 'SD_area'"):
        chosen("SD_aera")
    with pytest.raises(InputError, match="cannot be a feature"):
        chosen("patient")


def test_without_ids_each_row_is_a_patient(frame):
    table = read_feature_table(frame.drop(columns="patient"), DCIS)
    assert table.cases.patient.nunique() == 10
    assert "each row is its own patient" in table.notes[0]


def test_an_export_reads_back(frame, read):
    table = read(to_csv_bytes(frame.assign(slide=[f"=s{number // 2}" for number in range(10)])).decode())
    assert table.cases.slide.tolist()[:3] == ["=s0", "=s0", "=s1"]
    pd.testing.assert_frame_equal(table.features, frame.iloc[:, 2:].astype(float), check_exact=True)


def test_numbers_as_spreadsheets_write_them(read):
    table = read("diagnosis;a;b / UDH;1,234;NA / DCIS;−2,5E-1;Inf / DCIS;#DIV/0!;3")
    np.testing.assert_array_equal(table.features, [[1.234, np.nan], [-0.25, np.nan], [np.nan, 3]])


@pytest.mark.parametrize(
    "text",
    [
        "diagnosis,a / UDH,1.234 / DCIS,987",
        "diagnosis;a / UDH;1.234 / DCIS;987.000",
        "diagnosis;a;b / UDH;1.234;0.5 / DCIS;987;1",
    ],
)
def test_a_point_that_can_only_be_a_decimal_one(read, text):
    assert read(text).features["a"].tolist() == [1.234, 987]


def test_a_header_is_found_however_its_accents_are_encoded(frame):
    table = read_feature_table(frame.rename(columns={"diagnosis": "le\u0301sion"}), Settings(label="l\xe9sion"))
    assert table.cases["l\xe9sion"].tolist() == frame.diagnosis.tolist()


def test_a_clinical_table_without_rows(frame):
    with pytest.raises(InputError, match="has no rows"):
        read_feature_table(frame, DCIS, labels=pd.DataFrame(columns=["patient", "er"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('diagnosis,a / UDH,"1,234" / DCIS,987', "decimals or thousands"),
        ("diagnosis;a;b / UDH;10.558;3 / DCIS;987;4", "point in a = 10.558 may mark decimals or thousands"),
        ("diagnosis;a / UDH;1.234 / DCIS;0,5", "a comma in 0,5, and a a point in 1.234"),
        ("diagnosis,a,b / UDH,1,1 / DCIS,2,1 / DCIS,<0.1,1", "row 4: a is '<0.1', not a plain number"),
        ('diagnosis,a,b / UDH,"1,234.5",1 / DCIS,"2,345.5",2', "row 2: a is '1,234.5', not a plain number"),
        ("diagnosis,a / UDH,x / DCIS,y", "no column of numbers"),
        ("patient,a / p,1 / q,2", "no column 'diagnosis'"),
        ("patient,diagnosis,a / p,UDH,1 / q,DCIS,2 / Total,,3", "row 4: Total sums up"),
    ],
)
def test_unclear_numbers_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
