"""The outlines in QuPath, ImageScope and ASAP files, in the pixels that they were drawn in."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree

MAX_VERTICES = 2_000_000
MAX_NESTING = 32
MAX_COORDINATE = 1e9


@dataclass(frozen=True)
class Outline:
    """One drawn object. A point or a line has no polygons; a polygon is its outer ring and then its holes."""

    polygons: list[list[np.ndarray]]
    classes: tuple[str, ...]
    """Every name by which it can be chosen."""
    layer: int = 0
    negative: bool = False
    """It is cut out of the other outlines of its layer."""
    detection: bool = False
    """A program found it, and nobody drew it."""


@dataclass(frozen=True)
class Drawing:
    outlines: list[Outline]
    program: Literal["QuPath", "ImageScope", "ASAP"]


def parse_drawing(data: bytes) -> Drawing:
    """Parse any of the formats. A damaged file raises what its parser raises."""
    if not data.strip():
        raise ValueError("it is empty")
    if b"<" not in data[:64].partition(b"{")[0]:
        return Drawing(list(_read_geojson(json.loads(data), {}, 0)), "QuPath")
    root = ElementTree.fromstring(data.lstrip(), forbid_dtd=True)
    if root.tag == "Annotations":
        return Drawing(list(_read_imagescope(root)), "ImageScope")
    if root.tag == "ASAP_Annotations":
        return Drawing(list(_read_asap(root)), "ASAP")
    raise ValueError(f"its root element is <{root.tag}>")


def _read_geojson(item: Any, properties: dict[str, Any], depth: int) -> Iterator[Outline]:
    if depth > MAX_NESTING:
        raise ValueError(f"it is nested deeper than the limit of {MAX_NESTING}")
    kind = "list" if isinstance(item, list) else item["type"]
    if kind in ("list", "FeatureCollection", "GeometryCollection"):
        for member in item if kind == "list" else item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _read_geojson(member, properties, depth + 1)
    elif kind == "Feature":
        # QuPath 0.2 gave the kind of object as its id, 0.3 as object_type, and later versions as objectType.
        own = item.get("properties") or {}
        made_as = str(own.get("objectType") or own.get("object_type") or item.get("id")).lower()
        own = own | {"detection": any(word in made_as for word in ("detection", "cell", "tile"))}
        if "root" not in made_as:
            yield from _read_geojson(item["geometry"] or {"type": "Point"}, own, depth + 1)
        yield from _read_geojson(own.get("childObjects") or [], {}, depth + 1)
    elif kind in ("Polygon", "MultiPolygon", "Point", "MultiPoint", "LineString", "MultiLineString"):
        parts = [item["coordinates"]] if kind == "Polygon" else item["coordinates"] if kind == "MultiPolygon" else []
        polygons = [[_ring([vertex[:2] for vertex in ring]) for ring in rings] for rings in parts]
        yield Outline(polygons, _qupath_classes(properties), detection=properties.get("detection", False))
    else:
        raise ValueError(f"{kind!r} is not a GeoJSON type")


def _qupath_classes(properties: dict[str, Any]) -> tuple[str, ...]:
    """A derived class such as `Tumor: Positive` also answers to its base. An object without one, to its name."""
    given = properties.get("classification") or properties.get("name") or ""
    if isinstance(given, dict):
        given = given.get("name") or ": ".join(given.get("names", []))
    return _names(str(given), str(given).partition(":")[0])


def _read_imagescope(root: Element) -> Iterator[Outline]:
    for number, layer in enumerate(root.findall("Annotation")):
        described = [entry.get("Value") for entry in layer.findall("Attributes/Attribute")]
        for region in layer.findall("Regions/Region"):
            ring = _ring([(vertex.attrib["X"], vertex.attrib["Y"]) for vertex in region.findall("Vertices/Vertex")])
            kind = region.get("Type", "0")  # 0 freehand, 1 rectangle, 2 ellipse, 3 arrow, 4 ruler, 5 point
            if kind in ("1", "2") and len(ring):
                ring = _ellipse(ring) if kind == "2" else _rectangle(ring)
            yield Outline(
                [[ring]] if kind in ("0", "1", "2") else [],
                _names(layer.get("Name"), region.get("Text"), *described),
                layer=number,
                negative=region.get("NegativeROA") == "1",
                detection=layer.get("Type") == "3",  # An algorithm's results.
            )


def _read_asap(root: Element) -> Iterator[Outline]:
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.findall("AnnotationGroups/Group")}
    for annotation in root.findall("Annotations/Annotation"):
        vertices = sorted(annotation.findall("Coordinates/Coordinate"), key=lambda vertex: int(vertex.get("Order", 0)))
        ring = _ring([(vertex.attrib["X"], vertex.attrib["Y"]) for vertex in vertices])
        groups = [annotation.get("PartOfGroup")]
        while groups[-1] in parents and len(groups) < MAX_NESTING:
            groups.append(parents[groups[-1]])
        is_area = annotation.get("Type") in ("Polygon", "Spline", "Rectangle")
        yield Outline([[ring]] if is_area else [], _names(*(group for group in groups if group != "None")))


def _names(*names: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in names if name and name.strip()))


def _ring(vertices: list[Any]) -> np.ndarray:
    # ASAP and ImageScope write the decimal comma of the computer that they run on.
    pairs = [[float(part.replace(",", ".") if isinstance(part, str) else part) for part in pair] for pair in vertices]
    ring = np.array(pairs, float).reshape(len(pairs), 2)
    if not (np.abs(ring) < MAX_COORDINATE).all():
        raise ValueError("a coordinate is not a number of pixels")
    return ring


def _rectangle(corners: np.ndarray) -> np.ndarray:
    if len(corners) > 2:
        return corners
    return shapely.get_coordinates(shapely.box(*corners.min(axis=0), *corners.max(axis=0)))


def _ellipse(corners: np.ndarray) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
    low, high = corners.min(axis=0), corners.max(axis=0)
    return (low + high) / 2 + (high - low) / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
