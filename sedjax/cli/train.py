"""`sedjax train`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import join_hosts, start_jax
from sedjax.errors import UsageError


def train(
    data: options.Data,
    out: options.ModelOut,
    detector: Annotated[
        str, typer.Option(metavar="NAME", help="causal, seed-cnn, learned-seed-cnn or two-stage.")
    ] = "causal",
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    backgrounds: options.Backgrounds = None,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Choose the thresholds on these, not on held-out clips."),
    ] = None,
    preset: Annotated[
        str, typer.Option(metavar="quick|standard|paper", help="The training recipe.")
    ] = "standard",
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Change a setting; an unknown KEY lists them."
        ),
    ] = None,
    seed: options.Seed = 0,
    resume: options.Resume = False,
) -> None:
    """Train a model on example sounds."""
    settings = dict(_setting(text) for text in changes or [])
    start_jax()
    join_hosts()
    from sedjax import devices, training
    from sedjax.report.tables import validation_report

    with progress_bar("training") as progress:
        model = training.train(
            data,
            detector=detector,
            labels=labels,
            label_column=label_column,
            ignore=ignore or (),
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
    say(validation_report(model))
    say(f"wrote {out}")


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name.strip(), int(value) if value.strip().lstrip("+-").isdigit() else float(value)
    except ValueError:
        raise UsageError(f"--set takes KEY=NUMBER, not {text!r}") from None
