"""`sedjax train`."""

from pathlib import Path
from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import join_hosts, start_jax
from sedjax.errors import UsageError


def train(
    out: options.ModelOut,
    data: Annotated[
        Path | None,
        typer.Argument(
            metavar="DATA", help="A folder for each class, or recordings with --labels or --weak."
        ),
    ] = None,
    detector: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|MODULE:FUNCTION",
            help="causal (the default), seed-cnn, learned-seed-cnn, two-stage or your own.",
        ),
    ] = None,
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Each recording is labelled up to its last label.")
    ] = False,
    spans: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The stretches that are labelled.")
    ] = None,
    weak: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The classes in each recording, without times."),
    ] = None,
    clips: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Class folders, beside the recordings.")
    ] = None,
    unlabelled: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Recordings that may hold the sounds.")
    ] = None,
    backgrounds: options.Backgrounds = None,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Choose the thresholds on these, not on held-out clips."),
    ] = None,
    init: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Carry on from this model's weights.")
    ] = None,
    band: Annotated[
        str | None,
        typer.Option(metavar="LOW,HIGH", help="Hertz to listen between; else the sounds decide."),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="quick|standard|paper", help="Sizes and steps; standard by default."),
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="[PART.]KEY=VALUE", help="Change a setting; an unknown KEY lists them."
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The same seed, by default 0, repeats a result.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="These options in YAML, or a model whose run to repeat."),
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write curves for TensorBoard here.")
    ] = None,
    resume: options.Resume = False,
) -> None:
    """Train a model on example sounds."""
    settings = dict(_setting(text) for text in changes or [])
    hertz = None if band is None else _band(band)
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
            partial=partial,
            spans=spans,
            weak=weak,
            clips=clips,
            unlabelled=unlabelled,
            backgrounds=backgrounds,
            validation=validation,
            init=init,
            band=hertz,
            preset=preset,
            settings=settings,
            seed=seed,
            config=config,
            out=out,
            resume=resume,
            log=log,
            progress=progress,
        )
    if not devices.is_first_host():
        return
    say(validation_report(model))
    say(f"wrote {out}")


def _band(text: str) -> tuple[float, float]:
    low, *high = options.numbers("--band", text)
    if len(high) != 1 or not 0 <= low < high[0]:
        raise UsageError(f"--band takes LOW,HIGH in hertz, with the lower first, not {text!r}")
    return low, high[0]


def _setting(text: str) -> tuple[str, str]:
    name, is_given, value = (part.strip() for part in text.partition("="))
    if not is_given:
        raise UsageError(f"--set takes KEY=VALUE, not {text!r}")
    return name, value
