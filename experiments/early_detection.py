"""Paper A on RWCP: train `seed-cnn`, then sweep its Table 1 with and without trimming."""

import argparse
import sys
from pathlib import Path

from paper_a_figures import F1
from rwcp import split_corpus

from sedjax import SedjaxError
from sedjax.cli.console import progress_bar
from sedjax.cli.runtime import start_jax


def main(options: argparse.Namespace) -> None:
    start_jax()
    import sedjax
    from sedjax.report.sweep_page import write_sweep
    from sedjax.report.sweep_tables import f1_table
    from sedjax.scenes import SceneSettings
    from sedjax.sweep import run_sweep

    training, test = split_corpus(options.corpus, options.classes, options.seed)
    with progress_bar("training") as progress:
        model = sedjax.train(
            training,
            detector="seed-cnn",
            preset=options.preset,
            seed=options.seed,
            out=options.out / "model",
            progress=progress,
        )
    clips = sedjax.read_clips(test, model.sample_rate)
    print(f"{len(clips)} classes, {options.scenes} scenes. The paper's F1 is in brackets.")
    for name, trim in (("whole", False), ("trimmed", True)):
        scenes = SceneSettings(options.scenes, trim=trim, seed=options.seed)
        with progress_bar("sweeping") as progress:
            result = run_sweep(model, clips, scenes, progress=progress)
        write_sweep(options.out / name, result, model, clips, F1)
        print(f"\nBest F1, {name} clips:\n\n{f1_table(result, F1)}")
        print(f"\nF1 at the validation threshold, {model.thresholds[0]:.2f}:\n")
        print(f1_table(result, own=True))
        print(f"\nFigures: {options.out / name / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="RWCP_DIR")
    parser.add_argument("--out", type=Path, default=Path("results/early-detection"))
    parser.add_argument("--classes", type=Path, help="a file of class names to use, one a line")
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--scenes", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    try:
        main(parser.parse_args())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
