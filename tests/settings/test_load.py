import pytest

from hgdist import files
from hgdist.errors import InputError
from hgdist.settings import Settings
from hgdist.settings.load import describe_settings, load_settings


def layers(study, preset):
    if study not in ("grade", "dcis"):
        raise InputError(f"There is no study {study}")
    return {"resolution": {"grade": 1, "dcis": 0.25}[study], "fov": {"min_nuclei": 3 if preset == "paper" else 4}}


@pytest.fixture
def load(tmp_path):
    def load(text="", *overrides, **options):
        (tmp_path / "settings.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(layers=layers, config=tmp_path / "settings.toml", overrides=overrides, **options)

    return load


def test_later_sources_win(load):
    assert load().resolution == 1
    assert load("resolution = 2").resolution == 2
    assert load("resolution = 2", "resolution=3", resolution=None).resolution == 3
    assert load("resolution = 2", "resolution=3", resolution=4).resolution == 4


def test_any_source_chooses_the_studys_defaults_and_sections_merge(load):
    for settings in (
        load('study = "dcis"\npreset = "paper"\n[fov]\nmin_tissue_share = 0.5'),
        load('study = "grade"', "study=dcis", "fov.min_tissue_share=0.5", preset="paper"),
        load_settings(layers=layers, config=Settings(study="dcis", fov={"min_tissue_share": 0.5}), preset="paper"),
        load_settings(
            layers=layers, config={"study": "dcis"}, overrides={"fov.min_tissue_share": 0.5, "preset": "paper"}
        ),
    ):
        assert (settings.resolution, settings.fov.min_nuclei, settings.fov.min_tissue_share) == (0.25, 3, 0.5)


def test_loaded_settings_load_as_themselves(load):
    settings = load("seed = 3", "regions.classes=a,b", study="dcis")
    for config in (settings, settings.model_dump(mode="json")):
        assert load_settings(layers=layers, config=config) == settings


def test_pairs_are_read_as_their_settings_kind(load):
    pairs = ["label=007", "validate_on=site=B", "fov.sizes_um=[500, 250]", "regions.classes=Tumor, 'In situ'"]
    settings = load("mpp = 1", *pairs, "mpp=none", " chunk-px = 512", "multi_resolution.enabled=true")
    assert (settings.label, settings.validate_on, settings.mpp, settings.chunk_px) == ("007", "site=B", None, 512)
    assert (settings.fov.sizes_um, settings.regions.classes) == ((500, 250), ("Tumor", "In situ"))
    assert settings.multi_resolution.enabled


def test_a_file_from_windows_or_s3(load, bucket):
    text = '\ufeff# Größe\r\nlabel = "Größe"\r\n\r\n[FOV]\r\nsizes_um = 500'
    files.write_bytes(f"{bucket}/settings.toml", text.encode())
    assert load(text) == load_settings(layers=layers, config=f"{bucket}/settings.toml")
    assert (load(text).label, load(text).fov.sizes_um) == ("Größe", (500,))


def test_all_problems_are_listed_with_the_nearest_keys(load):
    with pytest.raises(InputError) as caught:
        text = "min_nuclei = 2\nresolution = true\n[fov]\nseed = 1"
        load(text, "fov.sizes=1", "chunkpx=1", "chunk_px=1", "seed", "columns=1", study="dics", preset="papr")
    expected = ["mean fov.min_nuclei", "resolution: must not be true", "fov.seed is not a setting. Did you mean seed?"]
    expected += ["mean fov.sizes_um", "mean chunk_px", "chunk_px = '1': Input should be greater", "'seed' is not KEY="]
    expected += ["columns is a section", "no study dics", "preset = 'papr'"]
    assert [problem for problem in expected if problem not in str(caught.value)] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("study = dcis", "line 1.*straight quotes"),
        ("resolution = 0,5", "decimals a point"),
        ('label = "é"'.encode("cp1252"), "not UTF-8"),
        ("seed = 1\nSeed = 2", "given twice"),
        ("mpp = nan", "finite"),
        ("[fov]\nsizes_um = [300, 250]", "fov: sizes_um must differ"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("a." * 20 + "a = 1", "nested too deeply"),
        ("#" * 2**21, "limit of 1 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_their_cause(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_a_missing_file_or_a_folder(tmp_path):
    for path, cause in ((tmp_path / "gone.toml", "gone.toml: no such file"), (tmp_path, "is a folder")):
        with pytest.raises(InputError, match=cause):
            load_settings(layers=layers, config=path)


def test_every_setting_is_described_and_can_be_set():
    rows = describe_settings()
    assert ("fov.min_nuclei", 10, "A FOV counts when it holds this many analysed nuclei.") in rows
    assert [key for key, _, meaning in rows if not meaning] == []
    assert load_settings(layers=layers, overrides={key: default for key, default, _ in rows}) == Settings()
