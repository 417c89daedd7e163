"""Every row of the benchmark, with its sizes. It imports nothing heavy, so choosing is quick."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple


class Row(NamedTuple):
    group: str  # a module in `rows`, which gets a process of its own
    function: str
    title: str  # a template for the arguments
    arguments: dict[str, Any]

    @property
    def name(self) -> str:
        return f"{self.group}: {self.title.format(**self.arguments)}"


def _each(
    group: str, function: str, title: str, names: str, *sizes: tuple
) -> Iterator[tuple[bool, Row]]:
    """The first of the `sizes` is for a smoke run."""
    for number, size in enumerate(sizes):
        yield not number, Row(group, function, title, dict(zip(names.split(), size, strict=True)))


def _all() -> Iterator[tuple[bool, Row]]:
    yield from _each("limits", "matmul", "matmul, {size} square", "size", (128,), (2048,))
    yield from _each("limits", "fft", "FFT, {count:,} of 512 samples", "count", (512,), (131_072,))
    yield from _each("limits", "memory", "memory, {megabytes} MB", "megabytes", (2,), (512,))

    clips, shape = "{count} x {seconds} s", "count seconds"
    for function, title, *sizes in (
        ("sif", "SIF", (2, 1), (1, 3), (200, 1), (6, 90)),
        ("log_mel", "log-mel", (2, 1), (1, 3), (12, 40)),
        ("peaks", "envelope and peaks", (2, 30), (1, 45), (4, 3000)),
        ("scenes", "scene synthesis", (2, 3), (4, 10), (20, 60)),
    ):
        yield from _each("features", function, f"{title}, {clips}", shape, *sizes)

    for kind in (
        (16, 1, "WAV"),
        (48, 1, "WAV"),
        (44.1, 2, "WAV"),
        (48, 1, "FLAC"),
        (44.1, 1, "MP3"),
    ):
        title, names = "{kilohertz} kHz {kind}, {channels} x {seconds} s", "kilohertz channels kind"
        yield from _each("decoding", "read", title, f"{names} seconds", (*kind, 2), (*kind, 60))

    title = "seed-cnn, {count} x {patches} patches"
    yield from _each("inference", "seed_cnn", title, "count patches", (2, 8), (1, 16), (256, 16))
    yield from _each("inference", "causal", f"causal, {clips}", shape, (2, 4), (1, 8), (8, 100))
    title, sizes = f"two-stage, {{preset}}, {clips}", [(1, 8, "standard"), (8, 80, "standard")]
    sizes = [(2, 4, "standard"), *sizes, (4, 32, "paper")]
    yield from _each("inference", "two_stage", title, f"{shape} preset", *sizes)

    for detector, *sizes in (
        ("seed-cnn", ("standard", 8, 2), ("standard", 128, 100), ("standard", 512, 25)),
        ("causal", ("standard", 2, 2), ("standard", 16, 20), ("standard", 64, 5)),
        ("two-stage", ("standard", 2, 2), ("standard", 8, 10), ("paper", 4, 2)),
    ):
        title, names = "{name}, {preset}, a step of {batch}", "name preset batch steps"
        yield from _each("training", "step", title, names, *((detector, *size) for size in sizes))

    title, sizes = "paper A, {count} x {seconds} s", ((2, 10, 3), (6, 20, 50), (100, 60, 50))
    yield from _each("sweep", "sweep", title, "count seconds classes", *sizes)
    yield from _each("streaming", "listen", "causal, a chunk of 20 ms", "seconds", (4,), (20,))

    yield from _each("commands", "show_help", "--help", "", (), ())
    yield from _each("commands", "detect_clip", "detect, a clip of 5 s", "", (), ())
    yield from _each("commands", "detect_clips", "detect, {count:,} clips", "count", (3,), (1000,))
    for kind in ((16, "WAV"), (48, "FLAC"), (48, "MP3")):
        title, names = "detect, {seconds:,} s of {kilohertz} kHz {kind}", "kilohertz kind seconds"
        yield from _each("commands", "detect_long", title, names, (*kind, 3), (*kind, 3600))
    yield from _each("commands", "train", "train --preset quick", "", (), ())
    title = "sweep, {count} x {seconds} s"
    yield from _each("commands", "sweep", title, "count seconds classes", sizes[0], sizes[-1])

    title = "{files:,} files"
    yield from _each("scoring", "scores", title, "files points", (12, 3), (1000, 50))


def chosen(pattern: str, smoke: bool) -> list[Row]:
    rows = (row for tiny, row in _all() if tiny == smoke)
    return [row for row in rows if re.search(pattern, row.name, re.IGNORECASE)]
