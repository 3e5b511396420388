"""Saved models, and measuring new slides as their training slides were."""

from typing import Any

import dask.dataframe as dd

from hgdist import files
from hgdist.api.measured import measured_of
from hgdist.api.request import Request, Url
from hgdist.errors import InputError, StoreError
from hgdist.features.feature import Feature
from hgdist.learn.model import MAX_BYTES, Model
from hgdist.pipeline.recipe import LABELS, REGIONS, Extraction
from hgdist.settings.load import flatten
from hgdist.store.history import current_entries
from hgdist.store.root import MARKER, Store
from hgdist.store.runs import MODEL_NAME, Entry, Run
from hgdist.store.view import View
from hgdist.studies import get_study
from hgdist.studies.findings import Predictions
from hgdist.studies.methods import BUILT_IN

# These describe the training cohort and its files, not how to measure.
OF_THE_COHORT = ("mpp", "columns", "validate_on", "label_images", "feature_columns", "multi_resolution")


def load_model(url: Url) -> Model:
    url = files.absolute(url)
    try:
        return Model.from_bytes(files.read_bytes(_find_model(url), 0, MAX_BYTES))
    except (FileNotFoundError, StoreError) as error:
        cause = error if isinstance(error, StoreError) else f"{files.redact(url)} does not exist."
        raise InputError(f"Cannot read the model. {cause} Give the file that `run` lists as its model.") from None


def _find_model(url: str) -> str:
    """The file itself, a run's, or the last that a store's runs trained."""
    names = files.list_names(url)
    if MARKER not in names:
        return f"{url}/{MODEL_NAME}" if MODEL_NAME in names else url
    for run in reversed(Store.open(url).runs()):
        if run.about.get("command") != "predict" and MODEL_NAME in files.list_names(run.url):
            return f"{run.url}/{MODEL_NAME}"
    raise InputError(f"{url} holds no model. Train one with `hgdist run`.")


def request_for(model: Model, options: dict[str, Any]) -> tuple[Request, Extraction]:
    """The model's settings, under whatever the caller says of the new cohort, and their plan."""
    if model.origin == "table":
        raise InputError(
            "This model was trained on a table of features made elsewhere, which differ from those that hgdist "
            "measures. Train one on slides with `hgdist run`."
        )
    trained = {name: value for name, value in model.settings.items() if name not in OF_THE_COHORT}
    if trained.get("method") not in (*BUILT_IN, LABELS) and not options.get("method"):
        raise InputError(
            "This model used its author's own segmenter. A model runs no code, so name that as the method."
        )
    options = {"study": model.study, "preset": trained["preset"]} | options
    request = Request.of(**options, base=flatten(trained))
    same_code = {name: options[name] for name in ("method", "measures") if name in options}
    as_trained = Request.of(**same_code, config=trained, label_images=request.settings.label_images)
    extraction = request.plan()
    wanted, expected = extraction.stages(), as_trained.plan().stages()
    if wanted != expected | {REGIONS: wanted[REGIONS]} or request.settings.method != trained["method"]:
        raise InputError("A model's slides must be measured as in training. Leave out the settings that change that.")
    if missing := set(model.features) - {feature.name for feature in request.features}:
        raise InputError(
            f"The model needs features such as {min(missing)}. Pass the measures that it was trained with."
        )
    return request, extraction


def note_drift(model: Model, extraction: Extraction) -> list[str]:
    """The same settings may now measure differently: a later release, other weights, or a user's edited function."""
    changes = [
        f"{name} {key}"
        for name, stage in extraction.stages().items()
        for key, value in model.stages.get(name, {}).items()
        if name != REGIONS and stage.get(key) != value
    ]
    advice = "Do not trust these predictions: train again, or use the release and code that trained it."
    return [f"Slides are no longer measured as this model's were ({', '.join(changes)}). {advice}"] * bool(changes)


def predict_stored(view: View, run: Run, model: Model, entries: list[Entry]) -> Predictions:
    """Apply a run's model to slides that were measured as its own were."""
    study, features = get_study(model.study), tuple(Feature(name, "", "") for name in model.features)
    return study.analysis.predict(model, measured_of(view, run, entries, study, features))


def read_scores(view: View, slide: str | None = None) -> dd.DataFrame:
    """The latest model's score for each FOV or tile. On the slides that trained it, they flatter it."""
    runs = view.runs
    for run in reversed(runs):
        study = get_study(run.about["settings"]["study"])
        if MODEL_NAME in files.list_names(run.url) and study.table != "cases":
            entries = current_entries(runs, run)
            entries = [entry for entry in entries if entry.state == "done" and slide in (None, entry.slide)]
            if entries:
                return predict_stored(view, run, load_model(run.url), entries).rows
    raise InputError("There are no scores: they need a grade or her2 model, from `run` or `predict`.")
