import pytest

from hgdist.readers.spelling import spell_label


def classes(column, values):
    spelling = spell_label(column, values)
    return [f"!{spelling.faults[value]}" if value in spelling.faults else spelling.classes[value] for value in values]


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        ("grade", ["2", "2.0", "2,0", "G2", "II", "Grade 2", "grade ii", "Intermediate"], ["intermediate"] * 8),
        ("grade", ["1", "low grade", "3", "HIGH"], ["low", "low", "high", "high"]),
        ("grade", list("3456789"), ["low"] * 3 + ["intermediate"] * 2 + ["high"] * 2),
        ("grade", ["3", "8/9", "G3"], ["low", "high", "high"]),
        ("grade", ["3", "low"], ["high", "low"]),
        ("grade", ["", "Unknown", "NA", "[Not Available]", "GX", "-", "1"], [""] * 6 + ["low"]),
        ("Nottingham grade", ["1", "G3"], ["low", "high"]),
        ("her2", ["2", "2+", "2 +", "2.0", "+2", "IHC 2+", "0", "0+"], ["2+"] * 6 + ["0", "0"]),
        ("her2", ["positive", "negative", "Positive"], ["positive", "negative", "positive"]),
        ("diagnosis", ["dcis", "UDH", "ADH", "LCIS"], ["DCIS", "UDH", "ADH", "LCIS"]),
        ("diagnosis", ["Benign", "benign", "benign", "malignant"], ["benign"] * 3 + ["malignant"]),
        ("stage", ["I", "II", "3"], ["I", "II", "3"]),
        ("relapse", ["0", "1", "1.0", "n/a", "-"], ["0", "1", "1", "", ""]),
        ("er", ["+", "-"], ["+", "-"]),
        ("necrosis", ["none", "focal"], ["none", "focal"]),
    ],
)
def test_each_class_gets_one_spelling(column, values, expected):
    assert classes(column, values) == expected


@pytest.mark.parametrize(
    ("column", "values", "fault"),
    [
        ("grade", ["3", "3.0", ""], "ambiguous"),
        ("grade", ["7", "1", "3"], "not a grade"),
        ("grade", ["2-3", "1"], "not a grade"),
        ("grade", ["intermedate", "low"], "not a grade"),
        ("grade", ["0", "1", "2"], "not a grade"),
        ("her2", ["1", "0"], "ambiguous"),
        ("her2", ["4+", "0"], "not a HER2 score"),
        ("her2", ["negative", "3+"], "not a HER2 score"),
        ("diagnosis", ["DICS", "UDH"], "misspelling of DCIS"),
    ],
)
def test_what_cannot_be_read_is_not_guessed(column, values, fault):
    assert fault in classes(column, values)[0]
