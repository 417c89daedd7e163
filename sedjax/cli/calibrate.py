"""`sedjax calibrate`."""

from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import say
from sedjax.cli.runtime import start_jax


def calibrate(
    model: options.ModelFolder,
    data: options.Data,
    out: options.ModelOut,
    labels: options.Labels = None,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    backgrounds: options.Backgrounds = None,
    false_alarms_per_hour: Annotated[
        float | None, typer.Option(metavar="N", help="Keep to this rate, in place of the best F1.")
    ] = None,
    seed: options.Seed = 0,
    detector: options.OwnDetector = None,
) -> None:
    """Refit a model's thresholds on your own site, without training again."""
    start_jax()
    from sedjax.inference.loading import load
    from sedjax.report.tables import validation_report
    from sedjax.training import calibrate

    calibrated = calibrate(
        load(model, detector),
        data,
        labels=labels,
        label_column=label_column,
        ignore=ignore or (),
        backgrounds=backgrounds,
        false_alarms_per_hour=false_alarms_per_hour,
        seed=seed,
        out=out,
    )
    say(validation_report(calibrated))
    say(f"wrote {out}")
