"""`sedjax train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sedjax.cli.console import progress_bar, say
from sedjax.cli.options import Seed
from sedjax.cli.runtime import join_hosts, start_jax
from sedjax.errors import UsageError


def train(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA", help="One folder for each class, or recordings with --labels."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model folder to write.")],
    detector: Annotated[
        str, typer.Option(metavar="NAME", help="seed-cnn or two-stage.")
    ] = "seed-cnn",
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE_OR_DIR", help="The events in the recordings.")
    ] = None,
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recordings without any of the sounds.")
    ] = None,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Choose the threshold on these, not on held-out clips."),
    ] = None,
    preset: Annotated[
        str, typer.Option(metavar="quick|standard|paper", help="The training recipe.")
    ] = "standard",
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; `info` lists them."),
    ] = None,
    seed: Seed = 0,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on an interrupted run.")] = False,
) -> None:
    """Train a model on example sounds."""
    settings = dict(_setting(text) for text in changes or [])
    start_jax()
    join_hosts()
    from sedjax import devices, training

    with progress_bar("training") as progress:
        model = training.train(
            data,
            detector=detector,
            labels=labels,
            backgrounds=backgrounds,
            validation=validation,
            preset=preset,
            settings=settings,
            seed=seed,
            out=out,
            resume=resume,
            progress=progress,
        )
    if not devices.is_first_host():
        return
    say(f"wrote {out}: {len(model.classes)} classes, threshold {model.thresholds[0]:.2f}")
    if figures := model.record.training.get("validation"):
        say(f"F1 {figures['f1']:.3f} on scenes of {figures['clips']} validation clips")


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    except ValueError:
        raise UsageError(f"--set takes KEY=NUMBER, not {text!r}") from None
