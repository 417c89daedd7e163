"""`sedjax psds`."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import print_json, print_table


def psds(
    reference: options.Reference,
    estimates: Annotated[
        Path,
        typer.Argument(
            metavar="ESTIMATES_DIR|EVENTS_FILE",
            help="One table of events with confidences, or a folder with a table per operating "
            "point or a score table per file.",
        ),
    ],
    durations: Annotated[
        Path, typer.Option(metavar="FILE", help="A table with the columns filename and duration.")
    ],
    scenario: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, max=2, help="DCASE's settings; the next six options change them."
        ),
    ] = 1,
    dtc: Annotated[
        float | None, typer.Option(metavar="F", help="The share of a detection that must be right.")
    ] = None,
    gtc: Annotated[
        float | None, typer.Option(metavar="F", help="The share of an event to be detected.")
    ] = None,
    cttc: Annotated[
        float | None,
        typer.Option(metavar="F", help="The share on another class that makes a cross-trigger."),
    ] = None,
    alpha_ct: Annotated[
        float | None, typer.Option(metavar="X", help="The cost of cross-triggers.")
    ] = None,
    alpha_st: Annotated[
        float | None, typer.Option(metavar="X", help="The cost of unequal classes.")
    ] = None,
    max_efpr: Annotated[
        float | None,
        typer.Option(metavar="N", help="The false positives an hour at which the curve ends."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the curve: a .png, .svg or .pdf file.")
    ] = None,
    label_column: options.LabelColumn = None,
    ignore: options.Ignore = None,
    json: options.Json = False,
) -> None:
    """The polyphonic sound detection score, over all of a system's thresholds."""
    from sedjax import metrics
    from sedjax.io.estimates import LabelReader, read_operating_points, read_score_tables
    from sedjax.io.score_tables import read_durations

    changes = {"detection_tolerance": dtc, "ground_truth_tolerance": gtc}
    changes |= {"cross_trigger_tolerance": cttc, "alpha_ct": alpha_ct}
    changes |= {"alpha_st": alpha_st, "max_efpr": max_efpr}
    given = {name: value for name, value in changes.items() if value is not None}
    settings = replace((metrics.SCENARIO_1, metrics.SCENARIO_2)[scenario - 1], **given)

    reader = LabelReader(label_column, ignore or ())
    if plot:
        from sedjax.report.psds import check_plot, curve_origin, plot_psds

        check_plot(plot, origin := curve_origin(reference, estimates))
    seconds = read_durations(durations)
    truth, ignored = reader.read_reference(reference, seconds)
    if not estimates.is_dir():
        source, events = "events with confidences", reader.read_with_confidences(estimates, seconds)
        result = metrics.psds_from_confidences(truth, events, seconds, settings, ignored=ignored)
    elif tables := read_score_tables(estimates):
        source = "score tables"
        result = metrics.psds_from_scores(truth, tables, seconds, settings, ignored=ignored)
    else:
        source = "operating points"
        # In the same folder, the reference would pass for a perfect operating point.
        points = read_operating_points(estimates, seconds, [reference, durations], reader)
        result = metrics.psds_from_events(truth, points, seconds, settings, ignored=ignored)
    reader.check_label_column()
    if plot:
        plot_psds(result, plot, origin)
    if json:
        summary = {"psds": result.value, "classes": result.classes}
        print_json(summary | {"source": source, "settings": asdict(settings)})
    else:
        print(f"PSDS {result.value:.6f}, from {source}\n{settings.describe()}\n")
        rows = [(label, f"{area:.4f}") for label, area in result.classes.items()]
        print_table(["class", "area"], rows)
