"""Numbers and names as the report writes them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

ABSENT = "–"
OF_PIXELS = "Percentages are of pixels, not the guideline's percentages of tumour cells."
PROTOCOLS = {"patient": "cross-validated", "external": "held out", "paper": "as in the paper"}
FEATURE_SETS = {"site": "site alone", "svm": "SVM", "every_tile": "every tile", "all": "all features"}


def is_blank(value: Any) -> bool:
    return pd.isna(value) or value == ""


def written(value: Any, form: str = "") -> str:
    return ABSENT if is_blank(value) else format(value, form)


def count(number: int, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def span(low: float, high: float, form: str = ".2f") -> str:
    return "" if pd.isna(low) else f"{low:{form}} to {high:{form}}"


def with_interval(rows: pd.DataFrame, name: str, form: str = ".2f") -> list[str]:
    """A column of metrics, each with its interval where it has one."""
    columns = zip(rows[name], rows[f"{name}_low"], rows[f"{name}_high"], strict=True)
    return [
        written(value, form) + ("" if pd.isna(low) else f" ({span(low, high, form)})") for value, low, high in columns
    ]


def p_value(value: float) -> str:
    return "< 0.001" if value < 0.001 else written(value, ".3f")


def task_name(task: str) -> str:
    return "all classes" if task == "all_classes" else task.replace("_vs_", " vs ")


def set_name(features: str) -> str:
    return FEATURE_SETS.get(features) or features.replace("multi_", "multi-").replace("_", " ")


def named(rows: pd.DataFrame) -> pd.DataFrame:
    """A table with its tasks, feature sets and protocols in words."""
    words = {"task": task_name, "features": set_name, "against": set_name, "protocol": PROTOCOLS}
    return rows.assign(**{name: rows[name].map(word) for name, word in words.items() if name in rows})


def length(microns: float) -> str:
    return f"{microns / 1000:g} mm" if microns >= 1000 else f"{microns:g} µm"
