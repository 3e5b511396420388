"""Matching a table's headers to the columns that hgdist knows."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache

from hgdist.errors import InputError
from hgdist.settings.cohort import Columns

_NUMBERED = "(id|identifier|no|nr|num|number|code|barcode)?"
USUAL_HEADERS = {
    "slide": "(slide|image|wsi)(file|filename|filepath|path|url)?|file|filename|filepath|path|url",
    "id": "(slide|image)?id",
    "patient": f"(patient|subject|participant|bcrpatient){_NUMBERED}|patid|ptid|casesubmitterid",
    "case": f"case{_NUMBERED}",
    "site": "site(id)?",
    "mpp": "mpp(μm|um|μmpx|umpx)?|(microns|μm|um)perpixel",
    "roi": "roi(file|path)?",
}


@lru_cache(maxsize=2**16)
def fold(header: str) -> str:
    """A header without its case, spaces and punctuation, and with one encoding of accents."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFC", header).casefold()) or header


def roles_named(columns: Columns) -> dict[str, str | None]:
    return {role: getattr(columns, role) for role in USUAL_HEADERS}


def could_be(header: str, role: str, named: str | None) -> bool:
    """Whether a header is the one named for a role, or one of its usual ones."""
    key = fold(header)
    return key == fold(named or role) or bool(role in USUAL_HEADERS and re.fullmatch(USUAL_HEADERS[role], key))


def roles_in(header: Sequence[str], named: Mapping[str, str | None]) -> list[str]:
    """Those of the roles that some cell of a header row could have."""
    return [role for role, name in named.items() if any(could_be(cell, role, name) for cell in header)]


def find_column(headers: Iterable[str], name: str) -> str | None:
    """The header that a user means by a name: the same one or, failing that, the only one that folds to the same."""
    headers = list(headers)
    if name in headers:
        return name
    return _only([header for header in headers if fold(header) == fold(name)], name, "Rename one")


def require_column(headers: Iterable[str], name: str, purpose: str) -> str:
    headers = list(headers)
    if (header := find_column(headers, name)) is None:
        raise InputError(f"There is no column {name!r} {purpose}. {describe_choice(name, headers)}")
    return header


def describe_choice(name: str, headers: list[str]) -> str:
    nearest = "".join(f"Did you mean {header!r}? " for header in get_close_matches(name, headers, n=1))
    return f"{nearest}The columns are: {sample(headers, 30)}."


def sample(values: Iterable[object], most: int = 8) -> str:
    listed = list(values)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(str(value)[:80] for value in listed[:most]) + more


def match_roles(headers: list[str], named: Mapping[str, str | None], *, reserved: str = "") -> dict[str, str]:
    """The new name of each header that has a role, or that stands in the way of one."""
    renames = {require_column(headers, name, f"for columns.{role}"): role for role, name in named.items() if name}
    for role in [role for role, name in named.items() if not name]:
        free = [header for header in headers if header not in renames]
        exact = [header for header in free if fold(header) == role]
        usual = [header for header in free if could_be(header, role, None) and fold(header) != fold(reserved)]
        if header := _only(exact or usual, role, f"Choose one with --set columns.{role}=HEADER"):
            renames[header] = role
    return {header: f"{header} (unused)" for header in headers if header in renames.values()} | renames


def _only(candidates: list[str], name: str, remedy: str) -> str | None:
    if len(candidates) > 1:
        raise InputError(f"The columns {' and '.join(map(repr, candidates))} could each be {name!r}. {remedy}.")
    return candidates[0] if candidates else None
