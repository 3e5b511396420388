"""A methods paragraph, made from the settings that the run used."""

from collections.abc import Iterator
from typing import Any

from hgdist.report.blocks import Block, Heading
from hgdist.report.subject import Subject
from hgdist.report.wording import count

PAPERS = {
    "grade": "Basavanhally A, et al. Multi-field-of-view framework for distinguishing tumor grade in ER+ breast cancer "
    "from entire histopathology slides. IEEE Transactions on Biomedical Engineering, 2013.",
    "dcis": "Dong F, et al. Computational pathology to discriminate benign from malignant intraductal proliferations "
    "of the breast. PLoS ONE, 2014.",
    "her2": "Mukundan R. Analysis of image feature characteristics for automated scoring of HER2 in histology slides. "
    "Journal of Imaging, 2019.",
}
SEGMENTERS = {
    "net": "outlined and typed by a small convolutional network",
    "cgac": "outlined by a colour-gradient geodesic active contour on the hematoxylin channel",
    "hsv": "outlined by a colour threshold and a watershed",
    "labels": "taken from the label images that were supplied",
}
Settings = dict[str, Any]


def methods(subject: Subject) -> Iterator[Block]:
    settings, versions = subject.settings, subject.about["versions"]
    preset = "with its paper preset" if settings["preset"] == "paper" else "with the departures that its manual lists"
    yield " ".join(
        [
            f"The analysis used hgdist {versions['hgdist']}, which follows the method of [1], {preset}.",
            *(_measuring(subject) if subject.entries else ["Features were read from a table made elsewhere."]),
            *(_learning(subject) if subject.findings else []),
            *["Slides were scored by a saved model, which was not refitted."] * (subject.about["command"] == "predict"),
        ]
    )
    yield f"[1] {PAPERS[subject.study]}"
    yield Heading("Software")
    yield ", ".join(f"{name} {version}" for name, version in versions.items()) + ". Every setting is in run.json."


def _measuring(subject: Subject) -> Iterator[str]:
    settings, done = subject.settings, subject.in_state("done")
    yield f"Tissue, less any pen and blur, was measured at {settings['resolution']:g} µm a pixel."
    if outlined := sum("regions" in subject.entries[name].results for name in done):
        yield f"On {count(outlined, 'slide')}, only the regions drawn were measured."
    if subject.study == "her2":
        tiles = settings["her2"]
        yield (
            f"Tiles of {tiles['tile_px']} pixels counted when {tiles['min_roi_share']:.0%} or more was tissue of "
            "interest. Each gave a characteristic curve, uniform local binary pattern curves, the connectedness of "
            "its stain, and the entropy and energy of its b* histogram."
        )
        return
    own_weights = " with the user's own weights" * (settings["method"] == "net" and bool(settings["net"]["weights"]))
    yield f"Nuclei were {SEGMENTERS.get(settings['method'], 'outlined by ' + settings['method'])}{own_weights}."
    yield "Stains were " + ("normalised slide by slide." if settings["profile"]["normalise"] else "not normalised.")
    if subject.study == "dcis":
        yield (
            "The shape, intensity and texture of each whole epithelial nucleus were measured in eight colour channels "
            f"({settings['morphometry']['levels']} grey levels), and pooled over each case as means and "
            "standard deviations."
        )
        return
    yield (
        f"Square fields of view (FOVs) of {', '.join(map(str, settings['fov']['sizes_um']))} µm counted when they held "
        f"{settings['fov']['min_nuclei']} or more epithelial nuclei. Each gave their architecture (Voronoi, Delaunay, "
        "spanning-tree and neighbour statistics), Haralick texture and shape. Tubules and mitoses were not measured."
    )


def _learning(subject: Subject) -> Iterator[str]:
    settings, cv = subject.settings, subject.settings["cv"]
    yield {"grade": _forests, "dcis": _lasso, "her2": _logistic}[subject.study](settings)
    yield (
        f"Performance was estimated by {count(cv['repeats'], 'repeat')} of {cv['folds']}-fold cross-validation (seed "
        f"{settings['seed']}), with each {cv['group_by']} kept within one fold and all selection and tuning done "
        "inside the training folds. The 95% intervals allow for the overlap of the training sets, and describe the "
        "method on cohorts like this one."
    )
    if settings["validate_on"]:
        yield f"Patients with {settings['validate_on']} were held out and scored once, by the final model."
    if cv["permutations"]:
        yield f"The headline was also tested against {cv['permutations']:,} permutations of the labels within sites."


def _forests(settings: Settings) -> str:
    forest = settings["forest"]
    averaged = "votes" if forest["votes"] else "probabilities"
    return (
        f"For each FOV size, minimum redundancy maximum relevance chose {count(forest['features'], 'feature')} for a "
        f"random forest of {count(forest['trees'], 'tree')}. The FOVs' {averaged} were averaged within each size, "
        "then over the sizes."
    )


def _lasso(settings: Settings) -> str:
    return (
        f"An L1-penalised logistic regression was fitted along {settings['lasso']['steps']} values of λ, which was "
        f"chosen by an inner cross-validation of up to {settings['cv']['inner_folds']} folds."
    )


def _logistic(settings: Settings) -> str:
    scoring = settings["scoring"]
    tiles = (
        "all its tiles" if scoring["focal_share"] == 1 else f"its most stained {scoring['focal_share']:.0%} of tiles"
    )
    return (
        f"One-against-all logistic regression (cost {scoring['cost']:g}) scored each piece of tissue by {tiles}, and a "
        "support vector machine was run beside it. A slide whose pieces disagreed sharply was given no score."
    )
