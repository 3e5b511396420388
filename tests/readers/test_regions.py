import json
import random

import numpy as np
import pytest
import shapely
from PIL import Image

from hgdist.errors import SlideError
from hgdist.readers import regions
from hgdist.readers.regions import read_regions
from hgdist.settings.cohort import Regions


@pytest.fixture
def read(tmp_path):
    """Regions on a slide of 1000 rows and 2000 columns at 0.5 µm/px."""

    def read(content, *classes, bounds_px=(0, 0)):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "roi").write_bytes(text.encode() if isinstance(text, str) else text)
        url = str(tmp_path / "roi")
        return read_regions(url, Regions(classes=classes), mpp=0.5, extent_um=(500, 1000), bounds_px=bounds_px)

    return read


def square(x, y, side):
    return [[x, y], [x + side, y], [x + side, y + side], [x, y + side], [x, y]]


def feature(*rings, name=None, kind="Polygon", **properties):
    classification = {"classification": {"name": name}} if name else {}
    geometry = {"type": kind, "coordinates": list(rings)}
    return {"type": "Feature", "geometry": geometry, "properties": classification | properties}


def imagescope(**layers):
    def region(kind, negative, vertices):
        listed = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in vertices)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{listed}</Vertices></Region>'

    body = "".join(
        f'<Annotation Name="{name}"><Regions>{"".join(region(*each) for each in drawn)}</Regions></Annotation>'
        for name, drawn in layers.items()
    )
    return f"<Annotations>{body}</Annotations>"


def asap(*drawn):
    body = "".join(
        f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in list(enumerate(vertices))[::-1])
        + "</Coordinates></Annotation>"
        for kind, group, vertices in drawn
    )
    groups = '<AnnotationGroups><Group Name="dcis" PartOfGroup="lesion"/></AnnotationGroups>'
    return f"<ASAP_Annotations><Annotations>{body}</Annotations>{groups}</ASAP_Annotations>"


HOLED = feature(square(100, 200, 100), square(110, 210, 20), name="Tumor")


def test_qupath_shapes_old_and_new(read):
    new = HOLED | {"properties": {"objectType": "annotation", "classification": {"names": ["Tumor", "Positive"]}}}
    expected = shapely.box(50, 100, 100, 150) - shapely.box(55, 105, 65, 115)
    for content in (
        HOLED | {"id": "PathAnnotationObject"},
        [HOLED, HOLED],
        {"type": "FeatureCollection", "features": [new]},
        "\ufeff" + json.dumps(HOLED),
        json.dumps(HOLED).encode("utf-16"),
    ):
        assert read(content, "tumor").shape.equals(expected)
    assert read(HOLED["geometry"]).shape.equals(expected)


def test_classes_are_chosen_and_ignored_ones_cut_out(read):
    several = feature([square(0, 0, 20)], [square(40, 0, 20)], kind="MultiPolygon", name="Stroma")
    content = [HOLED, several, feature(square(500, 0, 2)), feature(square(0, 0, 10), name="Ignore*")]
    assert read(content).shape.area == 2400 + 175 + 1
    assert read(content, "Stroma").shape.area == 175
    assert read(content, "Tumor", "unclassified").shape.area == 2401
    with pytest.raises(SlideError, match=r"no region of the class Tumour\. It has: Ignore\*, Stroma, Tumor"):
        read(content, "Tumour")


@pytest.mark.parametrize(
    "cell",
    [
        feature(square(0, 0, 10), name="Tumor", objectType="cell"),
        feature(square(0, 0, 10), name="Tumor", object_type="detection"),
        feature(square(0, 0, 10), name="Tumor") | {"id": "PathCellObject"},
    ],
)
def test_detections_count_only_where_nothing_was_drawn(read, cell):
    assert read([HOLED, cell]).shape.area == 2400
    assert read([cell]).shape.area == 25
    with pytest.raises(SlideError, match="no region of the class"):
        read([feature(square(0, 0, 50), name="Stroma"), cell], "Tumor")


def test_outlines_are_repaired_and_points_and_lines_counted(read):
    bow_tie = feature([[0, 0], [40, 40], [40, 0], [0, 40]])
    round_twice = feature(square(100, 0, 40)[:-1] + square(100, 0, 20))
    flat = [feature(1, 2, kind="Point"), feature([0, 0], [9, 9], kind="LineString"), feature([[0, 0], [1, 1], [2, 2]])]
    found = read([bow_tie, round_twice, *flat])
    assert (found.shape.is_valid, found.shape.area, found.skipped) == (True, 200 + 400, 3)
    with pytest.raises(SlideError, match="no region, and 3 points or lines"):
        read(flat)


def test_imagescope(read):
    content = imagescope(
        tumour=[(0, 0, square(0, 0, 100)), (0, 1, square(10, 10, 40)), (4, 0, [(0, 0), (900, 900)])],
        island=[(1, 0, [(20, 20), (30, 30)])],
        oval=[(2, 0, [(200, 200), (400, 300)])],
    )
    assert (read(content, "tumour").shape.area, read(content).skipped) == (2500 - 400, 1)
    assert read(content, "tumour", "island").shape.area == 2125
    assert read(content, "oval").shape.area == pytest.approx(np.pi * 50 * 25, rel=1e-3)
    assert read(imagescope(a=[(0, 0, square(0, 0, 100))], b=[(0, 1, square(0, 0, 40))]), "a").shape.area == 2100
    with pytest.raises(SlideError, match="cover all the others"):
        read(imagescope(a=[(0, 0, square(5, 5, 10)), (0, 1, square(0, 0, 40))]))


def test_asap(read):
    triangle = [("0,5", 0), ("40,5", 0), ("0,5", 40)]
    content = asap(("Polygon", "dcis", triangle), ("Rectangle", "None", square(100, 0, 10)), ("Dot", "dcis", [(1, 1)]))
    assert (read(content).shape.area, read(content).skipped) == (225, 1)
    assert read(content, "lesion").shape.bounds == read(content, "dcis").shape.bounds == (0.25, 0, 20.25, 20)


def test_only_qupath_counts_from_the_bounds(read):
    assert read(HOLED, bounds_px=(1000, 40)).shape.bounds == (550, 120, 600, 170)
    assert read(asap(("Polygon", "a", square(0, 0, 10))), bounds_px=(1000, 40)).shape.bounds == (0, 0, 5, 5)
    with pytest.raises(SlideError, match="cannot be placed"):
        read(imagescope(a=[(0, 0, square(0, 0, 100))]), bounds_px=(1000, 40))


def test_a_region_may_overhang_the_slide_but_not_miss_it(read):
    assert read(feature(square(1900, 900, 500))).shape.bounds == (950, 450, 1000, 500)
    with pytest.raises(SlideError, match="1 of 2 regions lie outside the slide, which has 2000 × 1000"):
        read([HOLED, feature(square(100, 1500, 10))])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "not readable"),
        ("[]", "has no region"),
        ("<svg/>", "root element is <svg>"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><Annotations>&x;</Annotations>', "Forbidden"),
        ("[" * 40 + "]" * 40, "limit of 32"),
        ("[" * 100_000, "not readable"),
        (feature([[0, 0], [float("nan"), 1], [5, 5]]), "not a number of pixels"),
        ({"type": "Feature"}, "has no 'geometry'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_get_their_cause(read, content, cause):
    with pytest.raises(SlideError, match=cause):
        read(content)


@pytest.mark.parametrize(("limit", "value"), [("MAX_MB", 0), ("MAX_VERTICES", 9)])
def test_limits_are_stated(read, monkeypatch, limit, value):
    monkeypatch.setattr(regions, limit, value)
    with pytest.raises(SlideError, match=f"limit of {value} "):
        read(HOLED)


def test_damaged_files_end_in_a_region_or_a_clear_error(read):
    rng, refused = random.Random(0), 0
    ring = square(10, 10, 50)
    for whole in (json.dumps([HOLED]), imagescope(a=[(0, 0, ring), (2, 1, ring[:3])]), asap(("Spline", "dcis", ring))):
        for turn in range(150):
            data = bytearray(whole.encode()[: rng.randrange(1, len(whole)) if turn % 10 == 0 else None])
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
            try:
                shape = read(bytes(data)).shape
                assert shape.is_valid and shape.area > 0
            except SlideError:
                refused += 1
    assert 100 < refused < 450


def test_real_imagescope_outlines_cover_the_published_mask(data):
    name = "TCGA-B0-5698-01Z-00-DX1"
    mask = np.asarray(Image.open(data / f"nuclei/monuseg/labels/{name}.png")) > 0
    found = read_regions(str(data / f"annotations/imagescope/{name}.xml"), Regions(), mpp=1, extent_um=mask.shape)
    rows, columns = np.indices(mask.shape)[:, ::3, ::3]
    inside, expected = shapely.contains_xy(found.shape, columns, rows), mask[::3, ::3]
    assert (inside & expected).sum() / (inside | expected).sum() > 0.85


def test_real_qupath_and_asap_files(data):
    def read(name, *classes):
        return read_regions(str(data / "annotations" / name), Regions(classes=classes), mpp=1, extent_um=(4e4, 4e4))

    assert read("qupath/qupath-rectangle.json").shape.area == 210 * 176
    assert read("qupath/qupath-ellipse.json").shape.area == pytest.approx(np.pi * 160.5 * 90, rel=0.002)
    for name in ("brush", "wand", "polygon"):
        drawn = shapely.from_geojson((data / f"annotations/qupath/qupath-{name}.json").read_text())
        assert read(f"qupath/qupath-{name}.json").shape.area == pytest.approx(shapely.make_valid(drawn).area)
    assert len(read("qupath/qupath-polygon-cell-classified.json", "Nucleus").shape.geoms) == 2
    assert len(read("asap/CMU-1_segmentation.xml", "benign").shape.geoms) == 2
    assert read("asap/asap-polygon.xml").shape.bounds == (22693.1875, 16551.1797, 23067.4531, 16710.6367)
    flat = [f"qupath/qupath-{name}.json" for name in ("line", "polyline", "point", "multipoint")]
    for name in (*flat, "asap/asap-dot.xml", "asap/asap-pointset.xml"):
        with pytest.raises(SlideError, match="has no region"):
            read(name)


def test_an_empty_file_gets_its_cause(read):
    with pytest.raises(SlideError, match="it is empty"):
        read(b"\r\n")
