"""`sedjax synth`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from sedjax.cli import options
from sedjax.cli.console import progress_bar, say
from sedjax.cli.runtime import start_jax
from sedjax.errors import UsageError
from sedjax.events import samples_to_seconds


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
    backgrounds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Mix over these recordings.")
    ] = None,
    ebr: Annotated[
        str | None,
        typer.Option(
            metavar="DB,...",
            help="Each event's level over the background: one of these, by default -6,0,6. "
            "Without --backgrounds, coloured noise serves.",
        ),
    ] = None,
    clean: Annotated[
        bool,
        typer.Option("--clean", help="Write the same mixtures' events without their background."),
    ] = False,
    rate: Annotated[
        int, typer.Option(metavar="HZ", help="The scenes' sample rate.", min=4000, max=192_000)
    ] = 16_000,
    seed: options.Seed = 0,
) -> None:
    """Mix clips into scenes, and write them with their reference.tsv."""
    level, over_background = options.noise_level(snr), backgrounds is not None or ebr is not None
    if over_background and (level is not None or keep != 1):
        raise UsageError("--backgrounds and --ebr cannot go with --snr or --keep")
    if clean and not over_background:
        raise UsageError("--clean goes with --backgrounds or --ebr; otherwise, leave out --snr")
    ebrs = options.numbers("--ebr", ebr or "-6,0,6")
    start_jax(spread_over_cores=False)
    from sedjax.io.atomic import open_text
    from sedjax.io.audio import write_audio
    from sedjax.io.datasets import read_backgrounds, read_clips
    from sedjax.io.labels import Recording, write_labels
    from sedjax.io.manifest import check_folder, output_folder
    from sedjax.io.origins import Origin, data_sets
    from sedjax.scenes import SceneSettings, mix, synthesize

    settings = SceneSettings(scenes, duration, events, trim, seed)
    origin = Origin("scenes", data_sets({"clips": clips, "backgrounds": backgrounds}))
    check_folder(out, origin)
    sounds = read_clips(clips, rate)
    how = {**vars(settings), "sample_rate": rate}
    if over_background:
        noises = [] if backgrounds is None else read_backgrounds(backgrounds, rate)
        mixtures = mix(sounds, noises, rate, settings, ebrs)
        made: Iterator = ((each.clean if clean else each.audio, each.events) for each in mixtures)
        how |= {"ebr": ebrs, "clean": clean}
    else:
        made = synthesize(sounds, rate, settings, keep, level)
        how |= {"keep": keep, "snr": level}
    with progress_bar("mixing") as progress, output_folder(out, origin) as folder:
        (folder / "synth.json").write_text(json.dumps(how, indent=2) + "\n")
        recordings = []
        for number, (audio, truth) in enumerate(made):
            name = f"scene-{number:05}.wav"
            write_audio(folder / name, audio, rate)
            recordings.append(Recording(name, truth, samples_to_seconds(len(audio), rate)))
            progress(number + 1, scenes)
        with open_text(folder / "reference.tsv") as stream:
            write_labels(stream, recordings, "tsv")
    say(f"wrote {scenes} scenes and reference.tsv to {out}")
