"""One spelling for each class of a label."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from hgdist.readers.columns import fold
from hgdist.readers.tables import NUMBER

_UNKNOWN = re.compile(
    r"|unknown|unk|na|n/a|n\.a\.?|nan|<na>|null|missing|pending|\?+|#n/a|'--|\.|"
    r"not (available|applicable|known|reported|evaluated|assessed|done|performed)"
)
_GRADES = {
    "low": "1|i|low|well differentiated",
    "intermediate": "2|ii|intermediate|moderate|moderately differentiated",
    "high": "3|iii|high|poorly differentiated",
}
_OUT_OF_NINE = r"([3-9]) ?(/|of) ?9"
_SUMS = dict.fromkeys("345", "low") | dict.fromkeys("67", "intermediate") | dict.fromkeys("89", "high")
_DIAGNOSES = {
    "udh": "UDH",
    "usualductalhyperplasia": "UDH",
    "dcis": "DCIS",
    "ductalcarcinomainsitu": "DCIS",
}


@dataclass
class Spelling:
    """What each value of a column means."""

    classes: dict[str, str]
    """The class of each value as typed; "" where it is unknown."""
    faults: dict[str, str] = field(default_factory=dict)
    """Why a value has no class."""
    note: str = ""
    ambiguous: bool = False


class _Scale(NamedTuple):
    name: str
    headers: str
    read: Callable[[str], str | None]
    spell: Callable[[list[str]], Spelling]


def simplify(value: str) -> str:
    """A value without its case and extra spaces, and with one spelling for each number."""
    text = " ".join(value.casefold().split())
    number = text.replace(",", ".")
    return f"{float(number):.15g}" if re.fullmatch(NUMBER, number) else text


def is_unknown(value: str) -> bool:
    return bool(_UNKNOWN.fullmatch(simplify(value).strip("[]")))


def spell_label(column: str, values: Iterable[str]) -> Spelling:
    """Read a column as grades, HER2 scores or diagnoses if its header says so, and otherwise as classes of its own."""
    counts = Counter(values)
    known = [value for value, _ in counts.most_common() if not is_unknown(value)]
    spelling = _spell_freely(known)
    if scale := _scale_of(column):
        scaled = scale.spell(known)
        recognised = scaled.ambiguous or any(scaled.classes.values())
        # A column that is only named like a scale, such as "HER2 status", may be something else.
        if recognised and (fold(column) == scale.name or not scaled.faults):
            spelling = scaled
    spelling.classes |= {value: "" for value in counts if is_unknown(value)}
    return spelling


def meaning(column: str, value: str) -> str:
    """A form in which two spellings of one value are equal, whatever else the column holds."""
    if column in ("id", "patient", "case"):
        return value
    text, scale = simplify(value), _scale_of(column)
    return (scale.read(text) if scale else None) or text


@cache
def _scale_of(column: str) -> _Scale | None:
    scales = (
        _Scale("grade", "grade|grading|nottingham|bloom|elston|^[ms]br", _grade, _spell_grades),
        _Scale("her2", "her2|erbb2", _score, _spell_scores),
        _Scale("diagnosis", "diagnosis", _diagnosis, _spell_diagnoses),
    )
    return next((scale for scale in scales if re.search(scale.headers, fold(column))), None)


def _spell_freely(values: list[str]) -> Spelling:
    """Values that differ only in case or in how a number is written take the commonest spelling."""
    commonest: dict[str, str] = {}
    classes = {value: commonest.setdefault(simplify(value), value) for value in values}
    return Spelling(classes if "+" in values else classes | dict.fromkeys(("-", "--", "–", "—"), ""))


def _grade(text: str) -> str | None:
    if total := re.fullmatch(_OUT_OF_NINE, text):
        return _SUMS[total[1]]
    bare = re.sub(r"^(grade|gr\.?|g)[ _-]?|[ _-]?grade$", "", text)
    if bare in ("x", "-", "--", "–", "—", "none"):
        return ""
    return next((grade for grade, spellings in _GRADES.items() if re.fullmatch(spellings, bare)), None)


def _spell_grades(values: list[str]) -> Spelling:
    texts = {value: simplify(value) for value in values}
    grades = {value: _grade(text) for value, text in texts.items()}
    sums = any(re.fullmatch(f"[4-9]|{_OUT_OF_NINE}", text) for text in texts.values())
    if sums and not {"1", "2"} & set(texts.values()):
        grades |= {value: _SUMS[text] for value, text in texts.items() if text in _SUMS}
        note = "The grades were read as Bloom-Richardson sums: 3–5 low, 6–7 intermediate, 8–9 high."
        return _sort_out(grades, "is not a grade. Write low, intermediate or high, or a sum from 3 to 9", note)
    if {texts[value] for value, grade in grades.items() if grade != ""} == {"3"}:
        fault = "is ambiguous in a column of only 3s. Write G3 for grade 3, or 3/9 for a sum of 3"
        threes = {value: fault for value, grade in grades.items() if grade}
        return Spelling(dict.fromkeys(grades.keys() - threes, ""), threes, ambiguous=True)
    return _sort_out(grades, "is not a grade. Write 1, 2 or 3, or low, intermediate or high; or sums in every row")


def _score(text: str) -> str | None:
    score = re.fullmatch(r"(?:her2 ?)?(?:ihc ?|score ?)?\(?\+?([0-3]) ?\+?\)?", text)
    return ("0", "1+", "2+", "3+")[int(score[1])] if score else None


def _spell_scores(values: list[str]) -> Spelling:
    if {simplify(value) for value in values} == {"0", "1"}:
        fault = "is ambiguous in a column of only 0 and 1. Write 0 and 1+ for scores, or negative and positive"
        return Spelling({}, dict.fromkeys(values, fault), ambiguous=True)
    scores = {value: _score(simplify(value)) for value in values}
    return _sort_out(scores, "is not a HER2 score. Write 0, 1+, 2+ or 3+")


def _diagnosis(text: str) -> str | None:
    return _DIAGNOSES.get(fold(text))


def _spell_diagnoses(values: list[str]) -> Spelling:
    """Other diagnoses are classes too, but for slips of the pen. ADH and LCIS are one letter away and no slips."""
    spelling = _spell_freely(values)
    for value in values:
        key = fold(value)
        slips = [name for name in _DIAGNOSES if set(name) == set(key)]
        if diagnosis := _diagnosis(value):
            spelling.classes[value] = diagnosis
        elif slips := slips or get_close_matches(key, _DIAGNOSES, n=1, cutoff=0.92):
            spelling.faults[value] = f"looks like a misspelling of {_DIAGNOSES[slips[0]]}"
    return spelling


def _sort_out(classes: dict[str, str | None], fault: str, note: str = "") -> Spelling:
    read = {value: name for value, name in classes.items() if name is not None}
    return Spelling(read, {value: fault for value in classes if value not in read}, note)
