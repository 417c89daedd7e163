"""`sedjax synth`."""

from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import start_jax


def synth(
    clips: options.ClipFolders,
    out: options.OutFolder,
    scenes: options.SceneCount = 100,
    duration: options.SceneSeconds = 60.0,
    events: options.SceneEvents = 15,
    keep: Annotated[
        float, typer.Option(metavar="F", help="The first fraction of each clip.")
    ] = 1.0,
    trim: options.Trim = False,
    snr: Annotated[
        str, typer.Option(metavar="DB", help="Add white noise this far down.")
    ] = "clean",
    rate: Annotated[
        int, typer.Option(metavar="HZ", help="The scenes' sample rate.", min=4000, max=192_000)
    ] = 16_000,
    seed: options.Seed = 0,
) -> None:
    """Mix clips into scenes, and write them with their reference.tsv."""
    level = options.noise_level(snr)
    start_jax(spread_over_cores=False)
    from sedjax.io.datasets import read_clips
    from sedjax.io.scene_folder import write_scenes
    from sedjax.scenes import SceneSettings, synthesize

    settings = SceneSettings(scenes, duration, events, trim, seed)
    made = synthesize(read_clips(clips, rate), rate, settings, keep, level)
    how = {**vars(settings), "keep": keep, "snr": level, "sample_rate": rate}
    with progress_bar("mixing") as progress:
        write_scenes(out, made, rate, how, lambda done: progress(done, scenes))
    say(f"wrote {scenes} scenes and reference.tsv to {out}")
