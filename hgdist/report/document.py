"""A run's report."""

from typing import Any

from jinja2 import Environment

from hgdist.store.view import View

PAGE = """<!doctype html><meta charset="utf-8"><title>hgdist report</title>
{% for caveat in caveats %}<p>{{ caveat }}</p>{% endfor %}
{% for flag in flags %}<p>{{ flag.slide }} {{ flag.reason }}</p>{% endfor %}
{% for table in tables %}{{ table.to_html(max_rows=60)|safe }}{% endfor %}"""


def write_report(
    view: View, *, findings: Any, predictions: Any, flags: list[dict[str, str]], caveats: list[str]
) -> str:
    assert view.pinned
    tables = [table for table in (findings and findings.metrics, predictions) if table is not None]
    page = Environment(autoescape=True).from_string(PAGE).render(caveats=caveats, flags=flags, tables=tables)
    return view.pinned.put("report.html", page.encode())
