"""Paper A on RWCP: train each detector, then sweep Table 1 with and without trimming."""

import argparse
import sys
from pathlib import Path

import kept_models
from paper_a_figures import F1
from rwcp import split_corpus

from sedjax import SedjaxError
from sedjax.cli.console import progress_bar
from sedjax.cli.runtime import start_jax

RATE = 16_000


def main(options: argparse.Namespace) -> None:
    start_jax()
    import sedjax
    from sedjax.report.sweep_page import write_sweep
    from sedjax.report.tables import delay_lines, f1_table
    from sedjax.scenes import SceneSettings
    from sedjax.sweep import run_sweep

    training, test = split_corpus(options.corpus, options.classes, options.seed)
    clips = sedjax.read_clips(test, RATE)
    print(f"{len(clips)} classes, {options.scenes} scenes. The paper's F1 is in brackets.")
    for detector in options.detectors:
        folder = options.out / f"{detector}-{options.preset}-{options.seed}"
        how = {"preset": options.preset, "settings": {"sample_rate": RATE}, "seed": options.seed}
        model = kept_models.trained(folder / "model", training, detector=detector, **how)
        for name, trim in (("whole", False), ("trimmed", True)):
            scenes = SceneSettings(options.scenes, trim=trim, seed=options.seed)
            with progress_bar("sweeping") as progress:
                result = run_sweep(model, clips, scenes, progress=progress)
            write_sweep(folder / name, result, model, clips, F1)
            print(f"\nBest F1 of {detector}, {name} clips:\n\n{f1_table(result, F1)}")
            print(f"\nF1 at its own thresholds:\n\n{f1_table(result, own=True)}")
            print(f"\n{delay_lines(result)}\n\nFigures: {folder / name / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="RWCP_DIR")
    parser.add_argument("--out", type=Path, default=Path("results/early-detection"))
    parser.add_argument("--classes", type=Path, help="a file of class names to use, one a line")
    parser.add_argument(
        "--detectors", nargs="+", default=["seed-cnn", "causal"], help="default: both"
    )
    parser.add_argument("--preset", default="standard", help="of training; default: standard")
    parser.add_argument("--scenes", type=int, default=100, help="of 60 s; default: 100")
    parser.add_argument("--seed", type=int, default=0)
    try:
        main(parser.parse_args())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
