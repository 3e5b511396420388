"""One Delaunay triangulation, and the Voronoi cells and the minimum spanning tree that follow from it."""

import math

import numpy as np
import pythoncdt

from hgdist.jit import kernel

FRAME = 3  # CDT's first vertices are those of a triangle around all the points
FLAT = 1e-9  # a triangle lower than this share of its length is three points on a line, rounded
SAME_UM = 1e-6  # circumcentres this close are one Voronoi vertex of cocircular points


class Triangulation:
    """Of two or more distinct points. Faces beyond the hull, and flat ones, have NaN for centre and area."""

    def __init__(self, points: np.ndarray) -> None:
        mesh = pythoncdt.Triangulation(
            pythoncdt.VertexInsertionOrder.AUTO, pythoncdt.IntersectingConstraintEdges.NOT_ALLOWED, 0.0
        )
        mesh.insert_vertices(points)  # type: ignore[call-overload]  # an array is typed as a Buffer only from 3.12
        # The frame stays: erasing it takes a third as long again, and would take the edges of collinear points too.
        # A row holds three vertices, then the faces across the sides that start at them.
        self._faces = mesh.triangles_array().view(np.int32).reshape(-1, 6)
        self.points = points
        self.centres, self.areas, self._middles = _measure_faces(points, self._faces)
        self.ends, self.flanks, self.lengths = _list_edges(points, self._faces)

    def measure_cells(self, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Areas, perimeters and chords of the Voronoi cells of the wanted points, which must be bounded."""
        return _measure_cells(self._faces, self.centres, wanted)

    def span(self) -> np.ndarray:
        """The edges of a minimum spanning tree."""
        # A triangle's one longest side is never in the tree, which leaves less than half the edges to sort.
        limits = np.minimum(self._middles[self.flanks[:, 0]], self._middles[self.flanks[:, 1]])
        candidates = np.flatnonzero(self.lengths <= limits)
        return _join(self.ends, candidates[np.argsort(self.lengths[candidates])], len(self.points))


@kernel
def _length(dx: float, dy: float) -> float:
    return math.sqrt(dx * dx + dy * dy)


@kernel
def _measure_faces(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each face's circumcentre, area and middle side."""
    centres, areas, middles = np.empty((len(faces), 2)), np.empty(len(faces)), np.empty(len(faces))
    for face in range(len(faces)):
        centres[face, 0] = centres[face, 1] = areas[face] = np.nan
        middles[face] = np.inf
        a, b, c = faces[face, 0] - FRAME, faces[face, 1] - FRAME, faces[face, 2] - FRAME
        if min(a, min(b, c)) < 0:
            continue
        bx, by = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1]
        cx, cy = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1]
        ab, ac, bc = _length(bx, by), _length(cx, cy), _length(points[c, 0] - points[b, 0], points[c, 1] - points[b, 1])
        middles[face] = max(min(ab, ac), min(max(ab, ac), bc))
        b2, c2, cross = bx * bx + by * by, cx * cx + cy * cy, bx * cy - by * cx
        if abs(cross) > FLAT * max(b2, c2):
            areas[face] = abs(cross) / 2
            centres[face, 0] = points[a, 0] + (cy * b2 - by * c2) / (2 * cross)
            centres[face, 1] = points[a, 1] + (bx * c2 - cx * b2) / (2 * cross)
    return centres, areas, middles


@kernel
def _list_edges(points: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each edge once: its two points, the two faces beside it, and its length."""
    most = 3 * len(points)
    ends, flanks, lengths = np.empty((most, 2), np.int32), np.empty((most, 2), np.int32), np.empty(most)
    count = 0
    for face in range(len(faces)):
        for side in range(3):
            a, b = faces[face, side] - FRAME, faces[face, (side + 1) % 3] - FRAME
            ends[count, 0], ends[count, 1], flanks[count, 0], flanks[count, 1] = a, b, face, faces[face, 3 + side]
            count += (a >= 0) & (a < b)
    for edge in range(count):
        a, b = ends[edge, 0], ends[edge, 1]
        lengths[edge] = _length(points[b, 0] - points[a, 0], points[b, 1] - points[a, 1])
    return ends[:count], flanks[:count], lengths[:count]


@kernel
def _measure_cells(faces: np.ndarray, centres: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, ...]:
    vertices = len(wanted) + FRAME
    a_face, degrees = np.empty(vertices, np.int32), np.zeros(vertices, np.int32)
    for face in range(len(faces)):
        for corner in range(3):
            a_face[faces[face, corner]] = face
            degrees[faces[face, corner]] += 1
    pairs = 0
    for vertex in range(FRAME, vertices):
        pairs += wanted[vertex - FRAME] * degrees[vertex] * (degrees[vertex] - 1) // 2

    areas, perimeters, chords = np.empty(vertices), np.empty(vertices), np.empty(pairs)
    xs, ys = np.empty(vertices), np.empty(vertices)
    cells = pairs = 0
    for vertex in range(FRAME, vertices):
        if not wanted[vertex - FRAME]:
            continue
        first = face = a_face[vertex]
        x = y = area = perimeter = 0.0  # measured from the first corner, for precision far from the slide's origin
        corners = 0
        for _ in range(degrees[vertex]):
            face = faces[face, 3 + (faces[face, 1] == vertex) + 2 * (faces[face, 2] == vertex)]
            u, v = centres[face, 0] - centres[first, 0], centres[face, 1] - centres[first, 1]
            wall = _length(u - x, v - y)
            if wall > SAME_UM:
                area, perimeter = area + x * v - y * u, perimeter + wall
                for corner in range(corners):
                    chords[pairs + corner] = _length(u - xs[corner], v - ys[corner])
                x, y, xs[corners], ys[corners] = u, v, u, v
                pairs, corners = pairs + corners, corners + 1
        areas[cells], perimeters[cells] = abs(area) / 2, perimeter
        cells += 1
    return areas[:cells], perimeters[:cells], chords[:pairs]


@kernel
def _join(ends: np.ndarray, shortest_first: np.ndarray, count: int) -> np.ndarray:
    """Kruskal's algorithm."""
    parents, tree = np.empty(count, np.int32), np.empty(count, np.int64)
    for point in range(count):
        parents[point] = point
    size = 0
    for edge in shortest_first:
        a, b = ends[edge, 0], ends[edge, 1]
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            parents[b] = parents[parents[b]]
            b = parents[b]
        parents[max(a, b)], tree[size] = min(a, b), edge
        size += a != b
    return tree[:size]
