"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from sedjax.errors import UsageError

ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")]
OwnDetector = Annotated[
    str | None,
    typer.Option(
        metavar="MODULE:FUNCTION", help="What makes the model's detector, if it is yours."
    ),
]
ClipFolders = Annotated[Path, typer.Argument(metavar="CLIPS", help="One folder for each class.")]
ModelOut = Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")]
Data = Annotated[
    Path,
    typer.Argument(metavar="DATA", help="One folder for each class, or recordings with --labels."),
]
Labels = Annotated[
    Path | None, typer.Option(metavar="FILE_OR_DIR", help="The events in the recordings.")
]
LabelColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of a table that holds the labels.")
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        metavar="LABEL", help="Time under it counts neither for nor against. May be repeated."
    ),
]
Backgrounds = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Recordings without any of the sounds.")
]
Thresholds = Annotated[
    list[str] | None,
    typer.Option(metavar="[LABEL=]P", help="For every class, or for one. May be repeated."),
]
OutFolder = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
SceneCount = Annotated[int, typer.Option(metavar="N", help="How many scenes.")]
SceneSeconds = Annotated[float, typer.Option(metavar="S", help="Seconds in a scene.")]
SceneEvents = Annotated[int, typer.Option(metavar="N", help="Clips in a scene.")]
Trim = Annotated[
    bool, typer.Option("--trim", help="Drop each clip's silent ends before cutting it.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Carry on an interrupted run.")]
Reference = Annotated[
    Path, typer.Argument(metavar="REFERENCE", help="The true events: a label file or a folder.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def number(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{option}: {text!r} is not a number") from None


def thresholds(texts: list[str] | None) -> tuple[float | dict[str, float], dict[str, float]]:
    """What `Model.with_thresholds` takes: first for every class, then for those named."""
    pairs = (text.rpartition("=") for text in texts or [])
    named = {label: number("--threshold", value) for label, _, value in pairs}
    return named.pop("", {}), named


def numbers(option: str, text: str) -> tuple[float, ...]:
    return tuple(number(option, part) for part in text.split(","))


def noise_level(text: str) -> float | None:
    return None if text.strip().lower() == "clean" else number("--snr", text)
