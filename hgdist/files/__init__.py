"""Paths and URLs through fsspec, so that local disk and S3 share all other code."""

from hgdist.files.calls import impatience, patiently, side_by_side, stop_waiting
from hgdist.files.listing import list_by_folder, list_names, list_sizes, walk_sizes
from hgdist.files.objects import (
    PARTIAL_SUFFIX,
    REQUEST_BYTES,
    fetch_ranges,
    read_bytes,
    read_limited,
    remove,
    remove_empty_folders,
    write_bytes,
    writing,
)
from hgdist.files.urls import absolute, is_local, locate, redact, safe_name

__all__ = [
    "PARTIAL_SUFFIX",
    "REQUEST_BYTES",
    "absolute",
    "fetch_ranges",
    "impatience",
    "is_local",
    "list_by_folder",
    "list_names",
    "list_sizes",
    "locate",
    "patiently",
    "read_bytes",
    "read_limited",
    "redact",
    "remove",
    "remove_empty_folders",
    "safe_name",
    "side_by_side",
    "stop_waiting",
    "walk_sizes",
    "write_bytes",
    "writing",
]
