"""Resume, reuse, reprocessing and pruning all follow from the keys."""

import json
import shutil
import time

import pandas as pd
import pytest
from PIL import Image as Pillow

import hgdist
from hgdist.api.request import Request, entries_of
from hgdist.errors import InputError
from hgdist.pipeline.code_key import code_key
from hgdist.pipeline.job import Job
from hgdist.pipeline.slide import start_slides
from hgdist.pipeline.survey import survey
from hgdist.store.root import Store
from hgdist.store.runs import Run
from hgdist.synthetic import write_slide
from tests.pipeline.common import QUICK, assert_same_tables, computed, make_slides, tables, tissue

pytestmark = pytest.mark.usefixtures("client")
EVERYTHING = ["image", "profiles", "nuclei", "texture", "shape", "fovs", "sums"]
WIDER = {"texture": {"window": 5}}


@pytest.fixture
def slides(tmp_path):
    return make_slides(tmp_path)


@pytest.fixture
def store(tmp_path, slides):
    assert computed(hgdist.extract(slides, store=tmp_path / "store", **QUICK)) == {"s0": EVERYTHING, "s1": EVERYTHING}
    return tmp_path / "store"


def objects(store):
    return {p: p.stat().st_mtime_ns for top in ("slides", "tables") for p in (store / top).rglob("*") if p.is_file()}


def rewritten(store, slides, **options):
    """The kinds of result that a run really wrote, with the number of each."""
    before = objects(store)
    hgdist.extract(slides, store=store, **QUICK | options)
    folders = {path.relative_to(store).parts[:3] for path, _ in objects(store).items() - before.items()}
    return pd.Series([kind if top == "tables" else "image" for top, kind, _ in folders]).value_counts().to_dict()


def why(store, slides, **options):
    before = set(store.rglob("*"))
    plan = hgdist.extract(slides, store=store, dry_run=True, **QUICK | options).plan
    assert set(store.rglob("*")) == before
    return dict(zip(plan["slide"], plan["reason"], strict=True))


def test_a_second_run_or_a_new_classifier_computes_nothing(store, slides):
    assert why(store, slides) == {"s0": "up to date", "s1": "up to date"}
    assert rewritten(store, slides) == {}
    assert rewritten(store, slides, seed=5, cv={"folds": 4}) == {}


def test_a_texture_setting_repeats_no_segmentation_and_gives_what_a_fresh_store_does(store, slides, tmp_path):
    assert "texture window: 3 → 5" in why(store, slides, **WIDER)["s0"]
    assert rewritten(store, slides, **WIDER) == {"texture": 2, "fovs": 2, "sums": 2}
    hgdist.extract(slides, store=tmp_path / "fresh", **QUICK | WIDER)
    assert_same_tables(tables(store), tables(tmp_path / "fresh"))


def test_a_replaced_or_added_file_is_the_only_one_computed(store, slides, tmp_path):
    before = tables(store)["fovs"]
    write_slide(slides[0], tissue(7), mpp=0.5)
    slides.append(write_slide(tmp_path / "s2.tif", tissue(8), mpp=0.5))
    assert why(store, slides) == {"s0": "its file changed", "s1": "up to date", "s2": "new slide"}
    assert rewritten(store, slides) == dict.fromkeys(EVERYTHING, 2)
    after = tables(store)["fovs"]
    assert after.query("slide == 's0'").nuclei.max() != before.query("slide == 's0'").nuclei.max()


def test_tables_hold_every_slide_of_the_latest_settings_and_no_other(store, slides, tmp_path):
    def listed(**run):
        return set(hgdist.open_store(store, **run).table("fovs").compute().slide)

    added = hgdist.extract(write_slide(tmp_path / "s2.tif", tissue(8), mpp=0.5), store=store, **QUICK)
    assert (listed(), listed(run=added.run)) == ({"s0", "s1", "s2"}, {"s2"})
    write_slide(slides[0], tissue(7), mpp=0.5)
    hgdist.extract(slides[0], store=store, **QUICK | WIDER)
    assert listed() == {"s0"}
    hgdist.extract(slides[1], store=store, **QUICK)
    assert listed() == {"s1", "s2"}  # what these settings measured of s0 is of a file since replaced


def test_a_deleted_object_is_noticed_and_made_again(store, slides):
    expected = tables(store)
    next(store.glob("slides/s0/*/1/c/0/0/0")).unlink()
    next(store.glob("tables/fovs/*/part*")).unlink()
    with pytest.raises(hgdist.HgdistError, match="is missing"):
        tables(store)
    assert "damaged" in why(store, slides)["s0"]
    assert rewritten(store, slides) == {"image": 1, "fovs": 1}
    assert_same_tables(tables(store), expected)


@pytest.mark.parametrize("record", ["tables/fovs/*/_done.json", "slides/s0/*/zarr.json"])
def test_a_deleted_record_is_noticed(store, slides, record):
    next(store.glob(record)).unlink()
    assert rewritten(store, slides) == {"fovs" if "fovs" in record else "image": 1}


@pytest.mark.parametrize("ending", [f".{'a' * 32}.partial", ".bak"])
def test_a_stray_copy_does_not_stand_in_for_a_deleted_object(store, slides, ending):
    part = next(store.glob("tables/fovs/*/part*"))
    part.rename(f"{part}{ending}")
    assert rewritten(store, slides) == {"fovs": 1}


def test_recalled_slides_equal_those_looked_up_one_by_one(store, slides):
    recalled = hgdist.extract(slides, store=store, dry_run=True, **QUICK).entries
    shutil.rmtree(store / "runs")
    assert hgdist.extract(slides, store=store, dry_run=True, **QUICK).entries == recalled
    assert [entry.state for entry in recalled] == ["done", "done"]


def test_a_file_replaced_after_the_survey_is_not_stored_under_the_old_key(slides, tmp_path):
    request, store = Request.of(preset="paper"), Store.create(tmp_path / "store")
    (entry,) = survey(store, request.plan(), entries_of(request.read_cohort(slides[0])))
    write_slide(slides[0], tissue(7), mpp=0.5)
    (outcome,) = start_slides([Job(store, request.plan(), entry)])
    assert "changed" in str(outcome)
    assert not list(tmp_path.glob("store/slides/s0/*/zarr.json"))


def test_a_corrupt_shard_is_repaired_by_the_run_that_meets_it(store, slides):
    shard = next(store.glob("slides/s0/*/0/c/0/0/0"))
    good = shard.read_bytes()
    shard.write_bytes(good[:500] + bytes(100) + good[600:])
    assert not hgdist.extract(slides, store=store, **QUICK | WIDER).failures
    assert shard.read_bytes() == good


def test_status_gives_stage_failure_and_size(store, slides, tmp_path):
    (tmp_path / "empty.svs").touch()
    hgdist.extract([*slides, tmp_path / "empty.svs"], store=store, **QUICK)
    status = hgdist.status(store=store).set_index("slide")
    assert status[["state", "stage"]].to_numpy().tolist() == [["done", "sums"], ["done", "sums"], ["failed", ""]]
    assert "empty" in status.loc["empty", "reason"]
    records = ("_done.json", ".ome.zarr/zarr.json")
    assert status["bytes"].sum() == sum(p.stat().st_size for p in objects(store) if not str(p).endswith(records))


def test_prune_removes_only_what_is_superseded_or_abandoned_and_ours(store, slides):
    first = hgdist.open_store(store).runs[0].name
    hgdist.extract(slides, store=store, **QUICK | WIDER)
    expected = tables(store)
    abandoned = store / "tables/nuclei" / ("a" * 24) / "part-00000-00000.parquet"
    foreign = [store / "tables/nuclei/mine/part.parquet", abandoned.with_name("notes.txt"), store / "notes.txt"]
    for path in (abandoned, *foreign):
        path.parent.mkdir(exist_ok=True)
        path.write_text("x")
    before = objects(store)
    assert hgdist.prune(store=store, keep=[first])["reason"].tolist() == ["abandoned"]
    shown = hgdist.prune(store=store)
    assert objects(store) == before
    assert sorted(shown["folder"].str.split("/").str[1]) == ["fovs"] * 2 + ["nuclei"] + ["sums"] * 2 + ["texture"] * 2
    assert hgdist.prune(store=store, delete=True)["removed"].all()
    assert not abandoned.exists()
    assert all(path.exists() for path in foreign)
    assert_same_tables(tables(store), expected)
    assert rewritten(store, slides, **WIDER) == {}


def test_prune_keeps_other_studies_other_cohorts_and_running_runs(store, slides, tmp_path):
    hgdist.extract(write_slide(tmp_path / "s2.tif", tissue(8), mpp=0.5), store=store, **QUICK | WIDER)
    hgdist.extract(slides, store=store, study="dcis", resolution=0.5, **QUICK)
    assert hgdist.prune(store=store).empty
    hgdist.extract(slides, store=store, **QUICK | WIDER)
    first = hgdist.open_store(store).runs[0]
    first.describe(state="running")
    assert hgdist.prune(store=store).empty
    first.put("alive.json", json.dumps(time.time() - 3600).encode())
    assert len(hgdist.prune(store=store)) == 6
    with Run.new(str(store)).running(), pytest.raises(InputError, match="still working out"):
        hgdist.prune(store=store, delete=True)


def test_prune_keeps_the_pixels_of_a_file_that_was_replaced_by_a_broken_one(store, slides, tmp_path):
    (tmp_path / "s0.tif").write_bytes(b"broken")
    assert hgdist.extract(slides, store=store, **QUICK).failures
    assert hgdist.prune(store=store).empty


def test_prune_spares_what_a_run_takes_up_while_the_list_is_shown(store, slides):
    hgdist.extract(slides, store=store, **QUICK | WIDER)
    pruned = hgdist.prune(store=store, delete=lambda _: bool(hgdist.extract(slides[0], store=store, **QUICK)))
    assert pruned["removed"].value_counts().to_dict() == {True: 3, False: 3}
    assert rewritten(store, slides[0]) == {}


def test_a_run_records_enough_to_be_repeated(store, slides, tmp_path):
    first = hgdist.extract(slides, store=store, seed=3, **QUICK | WIDER)
    about = json.loads((store / "runs" / first.run / "run.json").read_text())
    manifest = json.loads((store / "runs" / first.run / "manifest.json").read_text())
    assert about["state"] == "finished"
    assert about["settings"]["seed"] == 3
    assert about["versions"]["pandas"] == pd.__version__
    assert about["timings"]["slides"] > 0
    assert manifest[0]["fingerprint"][0][1] == (tmp_path / "s0.tif").stat().st_size
    hgdist.extract([row["url"] for row in manifest], store=tmp_path / "again", config=about["settings"], report=False)
    assert_same_tables(tables(tmp_path / "again"), tables(store))


def test_a_bare_list_of_files_erases_no_patient_and_an_open_store_sees_later_runs(store, slides):
    results = hgdist.open_store(store)
    assert results.slides()["patient"].tolist() == ["s0", "s1"]
    hgdist.extract(pd.DataFrame({"slide": slides, "patient": "p", "site": "north"}), store=store, **QUICK)
    hgdist.extract(slides, store=store, **QUICK)
    hgdist.ingest(slides, store=store)
    assert results.slides()[["patient", "site"]].to_numpy().tolist() == [["p", "north"]] * 2
    assert set(results.table("fovs").compute()["patient"]) == {"p"}
    assert set(hgdist.status(store=store)["stage"]) == {"sums"}


def test_another_cohorts_file_of_the_same_name_is_noted_and_not_pruned(store, tmp_path):
    outcome = hgdist.extract(write_slide(tmp_path / "other/s0.tif", tissue(7), mpp=0.5), store=store, **QUICK)
    assert "'s0'" in outcome.caveats[0]
    assert hgdist.prune(store=store).empty


def test_a_command_that_fails_for_want_of_a_scale_hides_no_result(tmp_path):
    Pillow.fromarray(tissue()).save(tmp_path / "a.png")
    hgdist.extract(tmp_path / "a.png", store=tmp_path / "store", mpp=0.5, **QUICK)
    expected = tables(tmp_path / "store")
    assert "--mpp" in hgdist.extract(tmp_path / "a.png", store=tmp_path / "store", **QUICK).failures[0]["reason"]
    assert_same_tables(tables(tmp_path / "store"), expected)


@pytest.mark.parametrize("name", ["part*", "_done.json"])
def test_a_table_found_corrupt_is_made_again(store, slides, name):
    expected, part = tables(store), next(store.glob(f"tables/fovs/*/{name}"))
    part.write_bytes(bytes(part.stat().st_size))
    with pytest.raises(hgdist.HgdistError, match="is corrupt"):
        tables(store)
    assert rewritten(store, slides) == {"fovs": 1}
    assert_same_tables(tables(store), expected)


def test_a_users_function_is_keyed_by_all_that_it_uses():
    def key(helper="x", constant=1, default=1, closure=1, padding=""):
        scope = {"__name__": "notebook"}
        source = f"""{padding}
import numpy as np
SCALE = np.array([{constant}])
def helper(x): return {helper}
def make(k):
    return lambda chunk, d={default}: [helper(each) * SCALE * k * d for each in chunk]
"""
        exec(source, scope)
        return code_key(scope["make"](closure))

    assert key() == key(padding="\n\n")
    assert len({key(), key(helper="-x"), key(constant=2), key(default=2), key(closure=2)}) == 5
