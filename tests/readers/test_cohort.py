import re

import numpy as np
import pandas as pd
import pytest
import s3fs

from hgdist import files
from hgdist.errors import InputError
from hgdist.readers.cohort import read_cohort
from hgdist.settings import Settings


@pytest.fixture
def cohort(tmp_path):
    """Write a table beside some empty slides and annotation files."""

    def write(text, *names, table="cohort.csv"):
        for name in ("a.svs", "b.svs", "c.svs", "d.svs", "one.geojson", "two.geojson", *names):
            files.write_bytes(str(tmp_path / name), b"")
        (tmp_path / table).write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return tmp_path / table

    return write


def column(cohort, name):
    return cohort.to_pandas()[name].fillna("").tolist()


def refusal(*arguments, **options):
    with pytest.raises(InputError) as caught:
        read_cohort(*arguments, **options)
    return str(caught.value)


def test_a_clean_table(cohort, tmp_path):
    read = read_cohort(cohort("slide,patient,grade,mpp,roi,age / a.svs,p,1,0.25,one.geojson,061 / b.svs,q,3,,,"))
    assert read.to_pandas().fillna({"mpp": -1}).fillna("").to_dict("list") == {
        "slide": [str(tmp_path / "a.svs"), str(tmp_path / "b.svs")],
        "id": ["a", "b"],
        "patient": ["p", "q"],
        "case": ["p", "q"],
        "mpp": [0.25, -1],
        "roi": [str(tmp_path / "one.geojson"), ""],
        "grade": ["low", "high"],
        "age": ["061", ""],
    }
    assert (len(read), read.notes, len(read.left_out)) == (2, (), 0)


def test_real_cohort(data):
    slides = read_cohort(data / "tcga-grade/cohort.csv", labelled=True).to_pandas()
    assert len(slides) == 80
    assert slides.groupby("grade").patient.nunique().to_dict() == {"low": 17, "intermediate": 28, "high": 30}


@pytest.mark.parametrize(
    "header", ["Slide, patient ,GRADE", "File name,Patient ID,Grade", "slide_path,Patient No.,grade"]
)
def test_usual_headers_are_matched(cohort, header):
    read = read_cohort(cohort(f"{header} / a.svs,p,1 / b.svs,q,2"), labelled=True)
    assert (column(read, "patient"), column(read, "grade")) == (["p", "q"], ["low", "intermediate"])


def test_other_headers_are_named_in_the_settings(cohort):
    table = cohort("Scan,patient,MRN / a.svs,Ann,12 / b.svs,Ann,13")
    assert "columns.slide" in refusal(table)
    assert "Did you mean 'MRN'" in refusal(table, Settings(columns={"slide": "scan", "patient": "MRNo"}))
    assert column(read_cohort(table, Settings(columns={"slide": "scan", "patient": "MRN"})), "patient") == ["12", "13"]


def test_two_headers_for_one_role_are_not_guessed(cohort):
    assert "'Patient ID' and 'Subject'" in refusal(cohort("slide,Patient ID,Subject / a.svs,1,2"))


def test_ids_are_kept_as_typed(cohort):
    ids = ["007", "7", "891e3", "1-2", "NA", "<script>", "=cmd()", "../x"]
    names = [f"{number}.svs" for number in range(len(ids))]
    rows = " / ".join(f"{name},{typed},{typed}" for name, typed in zip(names, ids, strict=True))
    read = read_cohort(cohort(f"slide,id,patient / {rows}", *names))
    assert column(read, "id") == column(read, "patient") == ids
    assert "<script>" not in read._repr_html_() and "&lt;script&gt;" in read._repr_html_()


@pytest.mark.parametrize("typed", ["8.91E+05", "#N/A", "#NAME?"])
def test_ids_that_a_spreadsheet_overwrote_are_refused(cohort, typed):
    assert f"row 2: patient is {typed}" in refusal(cohort(f"slide,patient / a.svs,{typed}"))


def test_odd_names_and_windows_paths(cohort, tmp_path):
    name = "x/Müller [1] #2 50%+.ome.tif"
    read = read_cohort(cohort("slide / .\\" + name.replace("/", "\\"), name))
    assert (column(read, "slide"), column(read, "id")) == ([str(tmp_path / name)], ["Müller [1] #2 50%+"])


def test_without_patients_each_slide_is_its_own(cohort):
    read = read_cohort(cohort("slide / a.svs / b.svs"))
    assert column(read, "patient") == column(read, "case") == ["a", "b"]
    assert "each slide is its own patient" in read.notes[0]


def test_without_patients_a_case_and_a_file_stay_together(cohort):
    assert column(read_cohort(cohort("slide,case_id / a.svs,x / b.svs,x")), "patient") == ["x", "x"]
    table = cohort("slide,roi,grade / a.svs,one.geojson,1 / a.svs,two.geojson,3")
    read = read_cohort(table, labelled=True)
    assert (column(read, "id"), column(read, "patient")) == (["a_one", "a_two"], ["a", "a"])


def test_files_of_one_name_get_ids_that_do_not_depend_on_order(cohort):
    names = ["x/1/s.svs", "y/1/s.svs", "t.svs", "t.png"]
    for order in (1, -1):
        read = read_cohort(cohort(" / ".join(["slide", *names[::order]]), *names))
        assert column(read, "id")[::order] == ["x_1_s", "y_1_s", "t.svs", "t.png"]


def test_one_file_twice_names_both_rows_even_through_a_link(cohort, tmp_path):
    (tmp_path / "link.svs").symlink_to("b.svs")
    message = refusal(cohort("slide / a.svs / b.svs / ./a.svs / link.svs"))
    assert "row 2, row 4:" in message and "row 3, row 5:" in message and "2 problems" in message


def test_all_problems_are_listed_at_once(cohort):
    table = cohort(
        "My cohort / slide,patient,grade,mpp,roi / a.svs,p,1,, / b.svs,p,3,, /  / gone.svs,q,2,, / "
        "c.svs,r,hihg,40x, / d.svs,,2,,lost.xml / ,s,1,,"
    )
    message = refusal(table, labelled=True)
    expected = [
        "case p has more than one grade: low in row 3; high in row 4",
        "row 6: no such slide",
        "row 7: grade 'hihg' is not a grade",
        "row 7: mpp is '40x'",
        "row 8: the patient is blank",
        "row 8: no such annotation file",
        "row 9: the slide is blank",
    ]
    assert [problem for problem in expected if problem not in message] == []
    assert "7 problems" in message


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@b/a.svs", "s3://key:hun/ter2@b/a.svs", "http://127.0.0.1:9/a.svs?sig=hunter2"]
)
def test_urls_with_secrets_are_refused_and_not_repeated(cohort, url):
    for source in (cohort(f"slide / {url}"), url, url.replace(".svs", ".csv")):
        message = refusal(source)
        assert "password" in message and "ter2" not in message


def test_labels_belong_to_a_case(cohort):
    table = cohort(
        "slide,patient,case,grade / a.svs,p,left,1 / b.svs,p,right,3 / c.svs,p,right, / d.svs,q,left,unknown"
    )
    read = read_cohort(table, labelled=True)
    assert column(read, "case") == ["p/left", "p/right", "p/right", "q/left"]
    assert column(read, "grade") == ["low", "high", "high", ""]
    assert "1 of 3 cases have no grade" in read.notes[-1]


def test_labels_are_only_checked_for_a_study(cohort):
    read = read_cohort(cohort("slide,grade / a.svs,hihg / b.svs,1"))
    assert len(read) == 2
    assert "row 2: grade 'hihg'" in refusal(read, labelled=True)
    assert "Did you mean 'grade'" in refusal(read, Settings(label="grde"), labelled=True)
    assert "two or more classes" in refusal(cohort("slide,grade / a.svs,1 / b.svs,G1"), labelled=True)


def test_a_grade_beside_another_label(cohort):
    table = cohort("slide,Diagnosis,Grade / a.svs,udh,- / b.svs,DCIS,G3 / c.svs,Ductal carcinoma in situ,1")
    read = read_cohort(table, Settings(label="diagnosis"), labelled=True)
    assert (column(read, "diagnosis"), column(read, "grade")) == (["UDH", "DCIS", "DCIS"], ["", "high", "low"])


TCGA = [
    "TCGA-A7-A0DA-01Z-00-DX1.5F6B.svs",
    "TCGA-A7-A0DA-01A-03-TS3.svs",
    "TCGA-A7-A0DA-11A-01-BSA.svs",
    "tcga-e2-a1b5-01z-00-dx2.svs",
]


def test_tcga_barcodes(cohort):
    table = cohort(" / ".join(["slide", *TCGA]), *TCGA)
    read = read_cohort(table)
    assert (column(read, "patient"), column(read, "site")) == (["TCGA-A7-A0DA", "TCGA-E2-A1B5"], ["A7", "E2"])
    assert [reason.split()[0] for reason in read.left_out.reason] == ["frozen", "normal"]
    assert len(read_cohort(table, Settings(columns={"tcga_diagnostic_only": False}))) == 4


def test_frozen_slides_alone_can_be_measured_but_not_studied(cohort):
    table = cohort(f"slide,grade / {TCGA[1]},1", *TCGA)
    assert len(read_cohort(table)) == 1
    assert "all slides are frozen or normal" in refusal(table, labelled=True)


SLIDES = "slide,patient / a.svs,007 / b.svs,7 / c.svs,9 / d.svs,10"


def test_a_clinical_table_is_joined_and_a_subgroup_kept(cohort):
    clinical = "Patient ID;Grade;ER;drug / 7;G3;Positive;x / 007;1;positive;x / 007;I;;y / 9;2;negative;x / 5;?!;;"
    labels = cohort(clinical, table="clinical.csv")
    direct = read_cohort(cohort(SLIDES), labels=labels, where=["er=POSITIVE"], labelled=True)
    later = read_cohort(read_cohort(read_cohort(cohort(SLIDES)), labels=labels, where="er=positive"), labelled=True)
    for read in (direct, later):
        assert (column(read, "grade"), column(read, "drug")) == (["low", "high"], ["", "x"])
        assert read.left_out.slide.tolist() == ["c", "d"]
        assert "1 patients are not in" in read.notes[0]


def test_a_join_that_disagrees_or_misses_is_refused(cohort):
    twice = pd.DataFrame({"patient": [7, 7, 9], "grade": [1, 2, 3]})
    assert "gives 7 more than one grade" in refusal(cohort(SLIDES), labels=twice, labelled=True)
    table = cohort("slide,patient,grade / a.svs,9,1 / b.svs,8,2")
    assert "row 2: grade is 1, but 3" in refusal(table, labels=twice, labelled=True)
    assert "No patient of" in refusal(table, labels=pd.DataFrame({"patient": ["09"], "grade": [1]}))


def test_a_join_by_case(cohort):
    labels = pd.DataFrame({"patient": ["p", "p"], "case": ["R", "L"], "grade": [3, 1]})
    read = read_cohort(cohort("slide,patient,case / a.svs,p,L / b.svs,p,R"), labels=labels, labelled=True)
    assert column(read, "grade") == ["low", "high"]


def test_conditions(cohort):
    table = cohort("slide,patient,grade,site / a.svs,007,1,A / b.svs,7,2,A / c.svs,9,3,A / d.svs,10,3,B")
    assert column(read_cohort(table, where=["grade=G1", "grade=high", "site!=B"]), "id") == ["a", "c"]
    assert column(read_cohort(table, where=["patient=7"]), "id") == ["b"]
    assert "The values are: A, B" in refusal(table, where=["site=C"])
    assert "Did you mean 'site'" in refusal(table, where=["sight=A"])
    assert "COLUMN=VALUE" in refusal(table, where=["site"])
    assert "no row meets all" in refusal(table, where=["site=B", "grade=1"])


def test_a_subgroup_follows_the_label_of_the_case(cohort):
    table = cohort("slide,patient,grade / a.svs,p,1 / b.svs,p, / c.svs,q,3")
    assert column(read_cohort(table, where=["grade=low"]), "id") == ["a", "b"]


def test_a_dataframe_with_numbers(cohort, tmp_path):
    cohort("")
    frame = pd.DataFrame({"slide": [tmp_path / "a.svs", tmp_path / "b.svs"], "grade": [2.0, np.nan], "patient": [1, 2]})
    read = read_cohort(frame.set_index("patient"))
    assert (column(read, "patient"), column(read, "grade")) == (["1", "2"], ["intermediate", ""])
    pd.testing.assert_frame_equal(read_cohort(read.to_pandas()).to_pandas(), read.to_pandas())


ARCHIVE = ["a.SVS", "x/b.ome.zarr/0/c.png", "m.mrxs", "m/preview.jpg", "._a.svs", "notes.txt", "a.labels.tif"]
ARCHIVE += ["store/hgdist.json", "store/slides/a/1.ome.zarr/zarr.json"]


def test_folders_and_lists(tmp_path):
    for name in ARCHIVE:
        files.write_bytes(str(tmp_path / name), b"")
    assert column(read_cohort(tmp_path), "id") == ["a", "m", "b"]
    assert column(read_cohort([tmp_path / "m.mrxs", tmp_path / "x"]), "id") == ["m", "b"]
    assert column(read_cohort(tmp_path / "x/b.ome.zarr"), "id") == ["b"]
    assert "no such slide" in refusal(tmp_path / "gone.svs")
    (tmp_path / "empty").mkdir()
    assert "holds no slides" in refusal(tmp_path / "empty")


def test_one_image_of_a_zarr_folder_is_a_slide(tmp_path):
    files.write_bytes(str(tmp_path / "scan.zarr/1/zarr.json"), b"")
    assert column(read_cohort(tmp_path / "scan.zarr/1"), "slide") == [str(tmp_path / "scan.zarr/1")]


def test_a_folder_and_a_table_in_s3(bucket):
    for name in ARCHIVE:
        files.write_bytes(f"{bucket}/in/{name}", b"x")
    assert column(read_cohort(f"{bucket}/in/"), "id") == ["a", "m", "b"]
    files.write_bytes(f"{bucket}/in/t/cohort.csv", b"slide\n..\\a.SVS\n../x/b.ome.zarr\n")
    assert column(read_cohort(f"{bucket}/in/t/cohort.csv"), "slide") == [
        f"{bucket}/in/a.SVS",
        f"{bucket}/in/x/b.ome.zarr",
    ]


@pytest.mark.parametrize("layout", ["all/{} [#1].svs", "gdc/{0}/{0}.svs", "zarr/{}.zarr", "{0}/{0}.zarr"])
def test_ten_thousand_slides_in_s3_take_few_requests(bucket, monkeypatch, layout):
    urls = [f"{bucket}/{layout.format(number)}" for number in range(10_000)]
    for url in urls[:3]:
        files.write_bytes(url + "/zarr.json" * url.endswith(".zarr"), b"x")
    calls, call = [], s3fs.S3FileSystem._call_s3
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", lambda *a, **k: calls.append(a) or call(*a, **k))
    message = refusal(pd.DataFrame({"slide": urls}))
    assert "9997 problems" in message and re.findall(r"row (\d+)", message)[0] == "4"
    assert len(calls) <= 5


@pytest.mark.parametrize("layout", ["all/{}.svs", "gdc/{0}/{0}.svs"])
def test_keys_that_may_read_but_not_list_are_enough_for_a_table(bucket, monkeypatch, layout):
    urls = [f"{bucket}/{layout.format(number)}" for number in range(40)]
    for url in urls:
        files.write_bytes(url, b"x")
    call = s3fs.S3FileSystem._call_s3

    async def refuse_listing(self, method, *arguments, **options):
        if method == "list_objects_v2":
            raise PermissionError("Access Denied")
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", refuse_listing)
    assert column(read_cohort(pd.DataFrame({"slide": urls})), "slide") == urls


def test_accents_encoded_the_other_way_name_the_same_file(cohort, tmp_path):
    read = read_cohort(cohort("slide / Zoe\u0308.svs / Ren\xe9.svs", "Zo\xeb.svs", "Rene\u0301.svs"))
    assert column(read, "id") == ["Zo\xeb", "Ren\xe9"]
    assert all((tmp_path / slide).exists() for slide in column(read, "slide"))


def test_a_path_on_a_windows_drive_gets_its_cause(cohort):
    assert "row 2: D:\\scans\\a.svs is on a Windows drive" in refusal(cohort("slide / D:\\scans\\a.svs"))


def test_sites_get_one_spelling(cohort):
    read = read_cohort(cohort("slide,site / a.svs,mgh / b.svs,MGH / c.svs,MGH / d.svs,"))
    assert column(read, "site") == ["MGH", "MGH", "MGH", ""]


def test_the_levels_of_a_dicom_slide_are_one_slide(data):
    ids = column(read_cohort(data / "formats"), "id")
    assert sum(name.startswith("boxes_") for name in ids) == 1
