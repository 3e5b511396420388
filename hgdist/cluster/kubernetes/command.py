"""Make a command fit to run in a pod: small local files travel with it, and other local paths are refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hgdist.cluster.kubernetes.manifests import INPUTS
from hgdist.errors import InputError, list_problems
from hgdist.files import absolute, is_local, redact
from hgdist.settings import Settings
from hgdist.settings.load import load_settings

FLAGS = {"--json", "--dry-run", "--yes", "--report", "--no-report", "--help"}  # every other option takes a value
TRAVELLING = {"", "--config", "--labels"}  # "" stands for an argument
STAYING = {"--store", "--model", "--out"}
NOT_JOBS = {"submit", "jobs", "view", "segment"}
MOST_BYTES = 1_000_000  # a ConfigMap holds 1 MiB
COPY_SLIDES = (
    "Pods cannot read this computer's files. Copy them to the bucket (aws s3 sync FOLDER s3://BUCKET/slides) "
    "and give their s3:// URLs in place of these:"
)


@dataclass(frozen=True)
class Command:
    arguments: tuple[str, ...]
    files: dict[str, bytes]
    """What the arguments expect to find in the pod's folder of inputs."""


def pack(words: Sequence[str]) -> Command:
    name, *rest = (words[1:] if words and words[0] == "hgdist" else words) or [""]
    if name in NOT_JOBS or not re.fullmatch(r"[a-z]+", name):
        raise InputError("Give a command that works on a store, such as: -- run COHORT --store s3://BUCKET/PREFIX")
    pairs = list(_parse(rest))
    if name != "check" and "--store" not in dict(pairs):
        raise InputError("A job's results would go with its pods. Add --store s3://BUCKET/PREFIX to its command.")
    _check_options(pairs)
    settings = _check_settings(pairs)
    arguments = [name]
    files: dict[str, bytes] = {}
    for option, value in pairs:
        if value is not None and option in TRAVELLING and is_local(absolute(value)):
            path = Path(absolute(value))
            key = f"{len(files)}-{re.sub(r'[^A-Za-z0-9._-]', '_', path.name)[-100:]}"
            files[key] = _read(path, is_table=option != "--config", room=MOST_BYTES - sum(map(len, files.values())))
            if settings and not option and name != "evaluate":
                _check_cohort(path, settings)
            value = f"{INPUTS}/{key}"
        arguments += [word for word in (option or None, value) if word is not None]
    return Command(tuple(arguments), files)


def _parse(words: list[str]) -> Iterator[tuple[str, str | None]]:
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        if not word.startswith("--"):
            yield "", word
        elif word in FLAGS:
            yield word, None
        elif word != "--":
            yield option, value if equals else next(remaining, None)


def _check_options(pairs: list[tuple[str, str | None]]) -> None:
    for option, value in pairs:
        if option in ("--workers", "--scheduler"):
            raise InputError(f"A job gets its own cluster: leave out {option}, and give --workers before the `--`.")
        if option in STAYING and is_local(absolute(value or "")):
            raise InputError(f"{option} {value} is on this computer, which pods cannot reach. Give an s3:// URL.")
        if value and redact(value) != value:
            raise InputError(
                f"{redact(value)} came with a password or signature, which would be readable in the job's manifests. "
                "Give a plain URL, and the credentials with --secret NAME."
            )


def _check_settings(pairs: list[tuple[str, str | None]]) -> Settings | None:
    """None if they are in the bucket, which the submitter may have no keys for. The job then checks them."""
    config = dict(pairs).get("--config")
    if config and not is_local(absolute(config)):
        return None
    overrides = [value or "" for option, value in pairs if option == "--set"]
    settings = load_settings(layers=lambda *_: {}, config=config, overrides=overrides)
    if (weights := settings.net.weights) and Path(weights).expanduser().exists():
        raise InputError(f"net.weights is {weights}, on this computer. Put it in the image and give its path there.")
    if (labels := settings.label_images) and is_local(absolute(labels)) and Path(absolute(labels)).exists():
        raise InputError(f"label_images is {labels}, on this computer. Copy it to the bucket and give its s3:// URL.")
    return settings


def _read(path: Path, *, is_table: bool, room: int) -> bytes:
    from hgdist.readers.tables import TABLE_SUFFIXES  # pandas takes a second to import

    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if path.is_dir() or (is_table and path.suffix.lower() not in TABLE_SUFFIXES):
        raise InputError(list_problems(COPY_SLIDES, [str(path)]))
    if path.stat().st_size > room:
        raise InputError(f"Only 1 MB of files can travel with a job. Copy {path} to the bucket and give its URL.")
    return path.read_bytes()


def _check_cohort(path: Path, settings: Settings) -> None:
    """Only what needs no bucket. The job checks the rest."""
    from hgdist.readers.cohort import read_slide_table
    from hgdist.readers.columns import roles_named
    from hgdist.readers.sheet import Sheet
    from hgdist.readers.slide_rows import resolve_paths

    table = read_slide_table(path, settings)
    sheet = Sheet(table, roles_named(settings.columns), settings.label)
    resolve_paths(sheet, table.folder)
    sheet.raise_problems()
    cells = [cell for name in ("slide", "roi") for cell in sheet.column(name).items()]
    if local := [f"{path.name}, {row}: {url}" for row, url in cells if url and is_local(url)]:
        raise InputError(list_problems(COPY_SLIDES, local, most=10))
