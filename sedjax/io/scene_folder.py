"""A folder of synthetic scenes: their audio, their events and how they were made."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sedjax.events import Event, samples_to_seconds
from sedjax.io.atomic import whole_folder
from sedjax.io.audio import write_audio
from sedjax.io.labels import Recording, write_labels

CONTENTS = ("scene-" + "[0-9]" * 5 + ".wav", "reference.tsv", "synth.json")


def write_scenes(
    path: Path,
    scenes: Iterable[tuple[np.ndarray, list[Event]]],
    sample_rate: int,
    settings: Mapping[str, Any],
    progress: Callable[[int], None],
) -> None:
    def written(folder: Path) -> Iterator[Recording]:
        for number, (audio, events) in enumerate(scenes):
            name = f"scene-{number:05}.wav"
            write_audio(folder / name, audio, sample_rate)
            progress(number + 1)
            yield Recording(name, events, samples_to_seconds(len(audio), sample_rate))

    with whole_folder(path, CONTENTS) as folder:
        (folder / "synth.json").write_text(json.dumps(settings, indent=2) + "\n")
        with (folder / "reference.tsv").open("w", encoding="utf-8", newline="") as stream:
            write_labels(stream, written(folder), "tsv")
