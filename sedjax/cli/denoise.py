"""`sedjax denoise`."""

from pathlib import Path
from typing import Annotated

import typer

from sedjax.cli.console import progress_bar, say
from sedjax.cli.options import ModelFolder, OwnDetector
from sedjax.cli.runtime import keep_memory_flat, start_jax
from sedjax.errors import UsageError


def denoise(
    model: ModelFolder,
    audio: Annotated[Path, typer.Argument(metavar="AUDIO", help="A recording.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .wav or .flac file to write.")],
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .png of both spectrograms, with the events boxed."),
    ] = None,
    detector: OwnDetector = None,
) -> None:
    """Keep a two-stage model's sounds, and remove the background."""
    if out.exists() and audio.exists() and out.samefile(audio):
        raise UsageError(f"{out}: is the recording itself; name another file")
    if plot and plot.suffix.lower() != ".png":
        raise UsageError(f"{plot}: the picture is a PNG, so its name must end in .png")
    keep_memory_flat()
    start_jax(spread_over_cores=False)
    from sedjax.inference.denoising import write_denoised
    from sedjax.inference.loading import load
    from sedjax.io.audio import open_audio
    from sedjax.io.manifest import OutputFile
    from sedjax.io.origins import Origin, file_digest, fingerprint

    loaded, source = load(model, detector), open_audio(audio)
    origin = Origin("denoised", {"audio": fingerprint([file_digest(audio)])})
    sound, picture = OutputFile(out), OutputFile(plot) if plot else None
    for output in filter(None, (sound, picture)):
        output.check(origin)
    with progress_bar("denoising") as progress:
        write_denoised(out, loaded.detector, loaded.weights, source, progress)
    sound.claim(origin)
    if picture:
        from sedjax.report.detection import plot_denoising

        with picture.writing(origin) as draft:
            plot_denoising(draft, loaded, source, open_audio(out))
    say(f"wrote {out}" + (f" and {plot}" if plot else ""))
