"""The answer in plain words, and what to bear in mind."""

import re
from dataclasses import dataclass, field

import pandas as pd

from hgdist.report.subject import Subject, where
from hgdist.report.wording import OF_PIXELS, count, some, span, task_name
from hgdist.studies import get_study

MOST_CAVEATS = 16
TITLES = {"grade": "Histological grade", "dcis": "DCIS against UDH", "her2": "HER2 staining"}


@dataclass
class Answer:
    sentences: list[str]
    figures: list[tuple[str, str, str]] = field(default_factory=list)
    """Each with its name and a remark."""


def title(subject: Subject) -> str:
    if subject.about["command"] == "extract":
        return "HER2 staining, measured" if subject.study == "her2" else "Nuclei and tissue, measured"
    label = subject.settings["label"]
    is_usual = get_study(subject.study).defaults["label"] == label and subject.is_ordered
    is_usual &= subject.study != "dcis" or subject.classes == ["UDH", "DCIS"]
    return TITLES[subject.study] if is_usual else f"Predicting {label}"


def answer(subject: Subject) -> Answer:
    if subject.findings:
        return _tested(subject)
    return _measured(subject) if subject.predictions is None else _predicted(subject)


def caveats(subject: Subject) -> list[str]:
    said = _grouped(subject)
    said = said[:MOST_CAVEATS] + [f"And {len(said) - MOST_CAVEATS:,} more of the kind."] * (len(said) > MOST_CAVEATS)
    total, done = count(len(subject.entries), "slide"), subject.in_state("done")
    if failed := subject.in_state("failed"):
        said.append(f"{len(failed):,} of {total} failed and count in no result: {some(failed)}.")
    if excluded := subject.in_state("excluded"):
        said.append(f"{len(excluded):,} of {total} held nothing to measure and count in no result: {some(excluded)}.")
    if left_out := subject.about.get("left_out"):
        said.append(f"{count(len(left_out), 'row')} of the table had to be left out; the reasons are under Cohort.")
    if flagged := list(dict.fromkeys(flag["slide"] for flag in subject.flags)):
        said.append(f"Quality control doubts {count(len(flagged), 'slide')}, still analysed: {some(flagged)}.")
    if whole := sum("regions" not in subject.entries[name].results for name in done):
        which = "any slide" if whole == len(done) else f"{whole:,} of {count(len(done), 'slide')}"
        also = "normal tissue and any on-slide control" if subject.study == "her2" else "normal glands"
        said.append(f"No tumour outline was given for {which}, so all the tissue was measured, {also} included.")
    if subject.study == "her2" and not any("of pixels" in each for each in said):
        said.append(f"{OF_PIXELS} A 2+ is equivocal.")
    return said


def _grouped(subject: Subject) -> list[str]:
    """Caveats of the form `slide: reason` become one for each reason."""
    slides_by_reason: dict[str, list[str]] = {}
    for caveat in subject.caveats:
        cut = next((found for found in re.finditer(": ", caveat) if caveat[: found.start()] in subject.entries), None)
        slides = slides_by_reason.setdefault(caveat[cut.end() :] if cut else caveat, [])
        slides += [caveat[: cut.start()]] if cut else []
    return [f"{some(slides)}: {reason}" if slides else reason for reason, slides in slides_by_reason.items()]


def _tested(subject: Subject) -> Answer:
    assert subject.findings
    row = subject.headline
    tested = f"Tested on {count(row['n'], 'case')} from {count(row['patients'], 'patient')} that it was not trained on,"
    accuracy = f"{row['accuracy']:.0%} of cases right{_interval(row, 'accuracy', '.0%')}"
    auc = f"AUC of {row['auc']:.2f}{_interval(row, 'auc')}"
    if row["task"] == "all_classes":
        sentences = [f"{tested} the model gets {accuracy}, with a mean {auc} over pairs of classes."]
    else:
        sentences = [
            f"{tested} the model tells {row['task'].replace('_vs_', ' from ', 1)} with an {auc}. It gets {accuracy}."
        ]
    verdict = "better than chance" if row["auc_low"] > 0.5 else "not shown to be better than chance"
    beyond_site = subject.table("comparisons", task=row["task"], features=row["features"], against="site")
    if row["auc_low"] > 0.5 and len(beyond_site) and not beyond_site["low"].iloc[0] > 0:
        verdict += ", but not shown to be better than knowing the site"
    sentences.append(f"An AUC of 0.5 is a coin toss and 1 is perfect, so in this cohort the model is {verdict}.")
    same_model = where(subject.findings.metrics, features=row["features"])
    for _, held in where(same_model, task=row["task"], protocol="external").iterrows():
        scores = f"gets {held['accuracy']:.0%} right" if pd.isna(held["auc"]) else f"has an AUC of {held['auc']:.2f}"
        held_out = f"{count(held['n'], 'case')} held out ({subject.settings['validate_on']})"
        sentences.append(f"On the {held_out}, the fixed model {scores}{_interval(held, 'auc')}.")
    shown = pd.concat([where(same_model, protocol="patient").head(4), where(same_model, protocol="external").head(1)])
    return Answer(sentences, [_figure(each) for _, each in shown.dropna(subset="auc").iterrows()])


def _interval(row: pd.Series, name: str, form: str = ".2f") -> str:
    ends = span(row[f"{name}_low"], row[f"{name}_high"], form)
    return f" (95% interval {ends})" if ends else ""


def _figure(row: pd.Series) -> tuple[str, str, str]:
    name = "kappa" if row["task"] == "all_classes" and pd.notna(row["kappa"]) else "auc"
    heading = f"{'AUC' if name == 'auc' else 'Kappa'}, {task_name(row['task'])}"
    heading += ", held out" * (row["protocol"] == "external")
    return f"{row[name]:.2f}", heading, span(row[f"{name}_low"], row[f"{name}_high"])


def _predicted(subject: Subject) -> Answer:
    assert subject.predictions is not None
    calls = subject.predictions["predicted"]
    sentences = [
        f"A saved model scored {calls.count():,} of {count(len(subject.entries), 'slide')}.",
        "This run does not measure how often it is right: the report of the run that trained it does.",
    ]
    remarks = {"2+": "equivocal"}
    figures = [(f"{(calls == name).sum():,}", f"predicted {name}", remarks.get(name, "")) for name in subject.classes]
    return Answer(sentences, figures[:6])


def _measured(subject: Subject) -> Answer:
    done = [subject.entries[name] for name in subject.in_state("done")]
    sentences = [f"Measured {len(done):,} of {count(len(subject.entries), 'slide')}."]
    if subject.about["command"] == "run":
        folds = subject.settings["cv"]["folds"]
        sentences.append(f"No model was trained: there are too few patients for {folds} folds. The features are kept.")
    elif subject.study == "her2":
        sentences.append("No score is given: that takes a model trained on your own stain and scanner.")
    else:
        sentences.append("Nothing was predicted.")
    totals = {"tissue_mm2": "mm² of usable tissue", "nuclei": "nuclei", "fovs": "fields of view", "tiles": "tiles"}
    sums = {name: sum(entry.facts.get(fact, 0) for entry in done) for fact, name in totals.items()}
    figures = [(f"{total:,.0f}" if total >= 100 else f"{total:.3g}", name, "") for name, total in sums.items() if total]
    return Answer(sentences, [(f"{len(done):,}", "slides measured", ""), *figures])
