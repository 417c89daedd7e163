"""Train DCASE 2023 task 4's baseline on the DESED download, and print its PSDS.

docs/desed.md gives the layout and the recipe. Nothing is downloaded.
"""

import argparse
import logging
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import sedjax
from sedjax import metrics
from sedjax.cli.runtime import start_jax
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Annotations, samples_to_seconds
from sedjax.io.audio import Source
from sedjax.io.datasets import open_all
from sedjax.io.labels import Recording, read_labels, write_labels
from sedjax.io.labels.weak import read_tags
from sedjax.io.tables import read_text

if TYPE_CHECKING:
    from sedjax.inference.model import Model

SYNTHETIC = "dcase_synth/{}/train/synthetic21_train/soundscapes"
LAYOUT = {  # each part's audio and its table
    "strong": (SYNTHETIC.format("audio"), SYNTHETIC.format("metadata") + ".tsv"),
    "weak": ("audio/train/weak", "metadata/train/weak.tsv"),
    "unlabelled": ("audio/train/unlabel_in_domain", "metadata/train/unlabel_in_domain.tsv"),
    "validation": ("audio/validation/validation", "metadata/validation/validation.tsv"),
}
OPTIONAL = LAYOUT["unlabelled"][1]  # it only tells which clips are missing
SCENARIOS = metrics.SCENARIO_1, metrics.SCENARIO_2


class Download(NamedTuple):
    """The clips that are there, by their file names."""

    root: Path
    strong: Annotations
    weak: dict[str, set[str]]
    unlabelled: list[str]
    validation: Annotations
    missing: dict[str, list[str]]  # by part: those that its table lists in vain

    def folder(self, part: str) -> Path:
        return self.root / LAYOUT[part][0]


def read_download(folder: Path) -> Download:
    """`folder` is the download script's `--basedir`, or the `dcase/dataset` in it."""
    root = folder / "dcase/dataset" if (folder / "dcase/dataset").is_dir() else folder
    needed = [name for names in LAYOUT.values() for name in names if name != OPTIONAL]
    if lacking := [name for name in needed if not (root / name).exists()]:
        lines = [f"{root}: is not a whole DESED download, as it lacks", *lacking]
        raise SedjaxError("\n  ".join(lines))
    found, missing = {}, {}
    for part, (audio, table) in LAYOUT.items():
        there = {path.name for path in (root / audio).glob("[!.]*.wav") if path.is_file()}
        listed = _listed(root / table) if (root / table).exists() else there
        found[part] = sorted(there if part == "unlabelled" else there & listed)
        missing[part] = sorted(listed - there)
        if not found[part]:
            raise SedjaxError(f"{root / audio}: holds none of the {part} clips")
    strong, validation = (read_labels(root / LAYOUT[part][1]) for part in ("strong", "validation"))
    tags = read_tags(root / LAYOUT["weak"][1], found["weak"] + missing["weak"])
    return Download(
        root,
        strong={name: strong[name] for name in found["strong"]},
        weak={name: tags[name] for name in found["weak"]},
        unlabelled=found["unlabelled"],
        validation={name: validation[name] for name in found["validation"]},
        missing=missing,
    )


def _listed(table: Path) -> set[str]:
    header, *names = (line.partition("\t")[0].strip() for line in read_text(table).split("\n"))
    if header != "filename":
        raise SedjaxError(f"{table}: must be tab-separated, and start with the column filename")
    return set(filter(None, names))


def inventory(download: Download) -> str:
    lines = []
    for part, missing in download.missing.items():
        example = f", such as {missing[0]}" if missing else ""
        lines.append(
            f"{part}: {len(getattr(download, part)):,} clips; {len(missing):,} missing{example}"
        )
    return "\n".join(lines)


def training_data(download: Download, folder: Path) -> dict[str, Path]:
    """`sedjax.train`'s arguments. `folder` gets links, and tables without the missing clips."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in "strong", "weak":
        if (folder / part).is_symlink():
            (folder / part).unlink()
        (folder / part).symlink_to(download.folder(part).resolve(), target_is_directory=True)
    labels, weak = folder / "strong.tsv", folder / "weak.tsv"
    with labels.open("w", encoding="utf-8") as stream:
        clips = (Recording(f"strong/{name}", own, 10) for name, own in download.strong.items())
        write_labels(stream, clips, "tsv")
    rows = (f"weak/{name}\t{','.join(sorted(tags))}\n" for name, tags in download.weak.items())
    weak.write_text("filename\tevent_labels\n" + "".join(rows), encoding="utf-8")
    unlabelled = download.folder("unlabelled")
    return {"data": folder, "labels": labels, "weak": weak, "unlabelled": unlabelled}


def scored_clips(download: Download) -> dict[str, Source]:
    """The validation clips but for those without an event, which the baseline leaves out too."""
    names = [name for name, events in download.validation.items() if events]
    if not names:
        raise SedjaxError(f"{download.folder('validation')}: holds no clip with an event")
    sources = open_all(download.folder("validation") / name for name in names)
    return dict(zip(names, sources, strict=True))


def score_table(model: Model, clip: Source) -> metrics.ScoreTable:
    """After the median filter. As in training, the clip is cut or padded to one window."""
    pipeline, rate = model.detector, model.sample_rate
    samples = pipeline.window_rows * pipeline.hop
    audio = clip.read(rate)[:samples]
    scores = np.asarray(model.scores(np.pad(audio, (0, samples - len(audio)))).probabilities)
    edges = samples_to_seconds(pipeline.step_samples * np.arange(len(scores) + 1), rate)
    return metrics.ScoreTable(edges, scores, model.classes)


def both_psds(
    reference: Annotations, clips: Mapping[str, Source], tables: Mapping[str, metrics.ScoreTable]
) -> list[metrics.Psds]:
    truth = {name: reference[name] for name in clips}
    durations = {name: clip.duration for name, clip in clips.items()}
    return [metrics.psds_from_scores(truth, tables, durations, each) for each in SCENARIOS]


def _settings(pairs: Collection[str]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UsageError(f"--set takes NAME=VALUE, not {wrong[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


def _progress(done: int, total: int) -> None:
    print(f"{done:,} of {total:,} updates", file=sys.stderr)


def main(options: argparse.Namespace) -> None:
    download = read_download(options.download)
    print(inventory(download), flush=True)
    clips = scored_clips(download)  # so that a broken one is named before the training

    from desed_baseline import baseline  # only now, as JAX must have been started

    detector = baseline().with_settings(_settings(options.set))
    model = sedjax.train(
        **training_data(download, options.out / "data"),
        detector=detector,
        seed=options.seed,
        out=options.out / "model",
        resume=options.resume,
        log=options.out / "log",
        progress=_progress,
    )
    tables = {name: score_table(model, clip) for name, clip in clips.items()}
    print(f"\nOn the {len(clips):,} validation clips that hold an event:")
    for number, psds in enumerate(both_psds(download.validation, clips, tables), 1):
        print(f"PSDS scenario {number}: {psds.value:.3f} ({psds.settings.describe()})")
    if download.missing["validation"]:
        print("Validation clips are missing, so these do not compare with figures on the full set.")


def parser() -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=__doc__)
    add = made.add_argument
    add("download", type=Path, metavar="DIR", help="the folder that the official download leaves")
    add("--out", type=Path, default=Path("results/desed"), metavar="DIR")
    add("--seed", type=int, default=42)
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change a setting")
    add("--resume", action="store_true", help="carry on from an interrupted run")
    return made


if __name__ == "__main__":
    start_jax()
    logging.basicConfig(format="%(message)s")
    try:
        main(parser().parse_args())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
