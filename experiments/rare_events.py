"""Paper B's ablation: the CRNN alone, two-stage with λ = 0 and with the WMT loss; and `causal`.

Give the DCASE 2017 task 2 download, or for a stand-in any class folders and backgrounds.
"""

import argparse
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sedjax import SedjaxError
from sedjax.cli.runtime import start_jax

start_jax()

import dcase2017  # noqa: E402
import kept_models  # noqa: E402
import numpy as np  # noqa: E402
from rare_tables import tables  # noqa: E402
from rare_trials import Trial, judge, si_sdr_gains, stand_in_trials  # noqa: E402

import sedjax  # noqa: E402
from sedjax.detectors import built_in  # noqa: E402
from sedjax.io.datasets import read_backgrounds  # noqa: E402
from sedjax.scenes.mixtures import PAPER_EBRS  # noqa: E402

ARMS = {
    "CRNN alone": ("crnn", "two-stage", {"unet_levels": 0}),
    "two-stage, λ = 0": ("unweighted", "two-stage", {"denoise_weight": 0.0}),
    "two-stage, WMT": ("wmt", "two-stage", {}),
    "causal": ("causal", "causal", {}),
}


def dcase_trials(root: Path, subset: str) -> list[Trial]:
    spare = itertools.cycle(PAPER_EBRS)
    return [
        Trial(
            sedjax.open_audio(path),
            label,
            event,
            next(spare) if ebr is None else ebr,
            source or path,
        )
        for path, label, event, ebr, source in dcase2017.mixtures(root, subset)
    ]


def trained(
    options: argparse.Namespace, arm: str, seed: int, rate: int, data: dict
) -> sedjax.Model:
    name, detector, settings = ARMS[arm]
    preset = options.preset if options.preset in built_in(detector).presets else "standard"
    out = options.out / f"{name}-{preset}-{seed}"
    how = {"detector": detector, "preset": preset, "settings": {"sample_rate": rate, **settings}}
    return kept_models.trained(out, **data, **how, seed=seed)


def outcomes(models: dict[str, list[sedjax.Model]], trials: Iterable[Trial]) -> Iterator[tuple]:
    """Each trial without its audio, its counts by arm and seed, and any SI-SDR gains by seed."""

    def outcome(trial: Trial) -> tuple:
        counts = [[judge(model, trial) for model in seeds] for seeds in models.values()]
        measured = trial.clean is not None and trial.ebr == 0
        gains = [si_sdr_gains(model, trial) for model in models["two-stage, WMT"] if measured]
        return trial._replace(audio=None, clean=None), counts, gains

    trials = iter(trials)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        while batch := list(itertools.islice(trials, 32)):
            yield from pool.map(outcome, batch)


def main(options: argparse.Namespace) -> None:
    if options.dcase:
        root, rate, title = options.dcase, dcase2017.SAMPLE_RATE, "DCASE 2017 task 2"
        data = {"data": dcase2017.event_clips(root), "backgrounds": dcase2017.backgrounds(root)}
        trials = dcase_trials(
            options.evaluation or root, "evaltest" if options.evaluation else "devtest"
        )
    else:
        clips, backgrounds, test_clips, test_backgrounds = options.stand_in
        rate, title = 16_000, "A stand-in for the paper's data"
        data = {"data": clips, "backgrounds": backgrounds}
        sounds = sedjax.read_clips(test_clips, rate), read_backgrounds(test_backgrounds, rate)
        trials = stand_in_trials(*sounds, rate, options.mixtures)
    seeds = dict.fromkeys(ARMS, options.seeds) | {"causal": options.causal_seeds}
    models = {
        arm: [trained(options, arm, seed, rate, data) for seed in range(count)]
        for arm, count in seeds.items()
        if count
    }
    done, counts, gains = zip(*outcomes(models, trials), strict=True)

    print(f"{title}: {len(done)} mixtures, means over the seeds.")
    print("In brackets, the paper's figures on the DCASE evaluation set.\n")
    by_arm = (np.swapaxes(rows, 0, 1) for rows in zip(*counts, strict=True))
    print(tables(done, dict(zip(models, by_arm, strict=True))))
    if measured := [by_seed for by_seed in gains if by_seed]:
        print(f"\nMean SI-SDR gain with WMT on the {len(measured)} mixtures at 0 dB, by seed:\n")
        for part, values in zip(
            ("whole mixture", "event alone"), np.mean(measured, axis=0).T, strict=True
        ):
            print(f"- {part}: {', '.join(f'{value:.1f}' for value in values)} dB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--dcase", type=Path, metavar="DIR", help="the development download")
    folders = ("CLIPS", "BACKGROUNDS", "TEST_CLIPS", "TEST_BACKGROUNDS")
    data.add_argument("--stand-in", type=Path, nargs=4, metavar=folders)
    parser.add_argument(
        "--evaluation", type=Path, metavar="DIR", help="test on this download, not on devtest"
    )
    parser.add_argument("--out", type=Path, default=Path("results/rare-events"))
    parser.add_argument("--preset", default="standard")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--causal-seeds", type=int, default=1)
    parser.add_argument("--mixtures", type=int, default=500, help="for each class of a stand-in")
    try:
        main(parser.parse_args())
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
