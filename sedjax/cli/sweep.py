"""`sedjax sweep`."""

from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import join_hosts, start_jax


def sweep(
    model: options.ModelFolder,
    clips: options.ClipFolders,
    out: options.OutFolder,
    scenes: options.SceneCount = 100,
    duration: options.SceneSeconds = 60.0,
    events: options.SceneEvents = 15,
    snr: Annotated[
        str, typer.Option(metavar="DB,...", help="Levels of white noise.")
    ] = "clean,20,10,0",
    keep: Annotated[
        str, typer.Option(metavar="F,...", help="First fractions of each clip.")
    ] = "1,0.5,0.25,0.125",
    trim: options.Trim = False,
    seed: options.Seed = 0,
    detector: options.OwnDetector = None,
) -> None:
    """Score a model over earliness, noise and threshold; write report.html and sweep.csv."""
    keeps = options.numbers("--keep", keep)
    snrs = tuple(options.noise_level(text) for text in snr.split(","))
    start_jax()
    join_hosts()
    from sedjax import devices
    from sedjax.inference.loading import load
    from sedjax.io.datasets import read_clips
    from sedjax.io.manifest import check_folder
    from sedjax.report.sweep_page import REPORT, TABLE, sweep_origin, write_sweep
    from sedjax.report.tables import delay_lines, f1_table
    from sedjax.scenes import SceneSettings
    from sedjax.sweep import Conditions, run_sweep

    settings = SceneSettings(scenes, duration, events, trim, seed)
    conditions = Conditions(keeps, snrs)
    with devices.failing_together():
        if devices.is_first_host():
            check_folder(out, origin := sweep_origin(clips))
        loaded = load(model, detector)
        sounds = read_clips(clips, loaded.sample_rate)
    with progress_bar("sweeping") as progress:
        result = run_sweep(loaded, sounds, settings, conditions, progress=progress)
    if not devices.is_first_host():
        return
    write_sweep(out, result, loaded, sounds, origin=origin)
    print(f1_table(result), delay_lines(result), sep="\n\n")
    say(f"wrote {out / REPORT} and {out / TABLE}")
