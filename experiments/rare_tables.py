"""The ablation's tables. Counts are `[seeds, trials, 3]`: hits, estimates and references."""

from collections.abc import Mapping, Sequence

import numpy as np
from rare_trials import Trial

# Ou et al.'s ER and F on the DCASE 2017 evaluation set, for each of PAPER_COLUMNS.
PAPER = {
    "CRNN alone": ((0.32, 0.832), (0.22, 0.873), (0.37, 0.802), (0.30, 0.835)),
    "two-stage, λ = 0": ((0.16, 0.913), (0.06, 0.971), (0.12, 0.941), (0.11, 0.942)),
    "two-stage, WMT": ((0.14, 0.929), (0.04, 0.978), (0.09, 0.950), (0.09, 0.952)),
}
PAPER_COLUMNS = ("babycry", "glassbreak", "gunshot", "mean")
RESAMPLES = 1000


def error_and_f(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`[..., ER and F, seeds]`, as plain means over the classes of `weights[..., class, trial]`."""
    hits, estimates, references = np.einsum("...ct,stk->k...cs", weights, counts)
    with np.errstate(invalid="ignore", divide="ignore"):
        error = (references + estimates - 2 * hits) / np.where(references, references, np.nan)
        return np.stack([error, 2 * hits / (estimates + references)], axis=-3).mean(axis=-2)


def _markdown(rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def _resampled(trials: Sequence[Trial], of_class: np.ndarray) -> np.ndarray:
    """Weights `[resample, class, trial]` that draw each class's source clips with replacement."""
    random, weights = np.random.default_rng(0), np.zeros((RESAMPLES, *of_class.shape))
    for row, members in enumerate(of_class):
        names = [str(trial.source) for trial, member in zip(trials, members, strict=True) if member]
        sources, index = np.unique(names, return_inverse=True)
        draws = random.multinomial(len(sources), np.ones(len(sources)) / len(sources), RESAMPLES)
        weights[:, row, members] = draws[:, index]
    return weights


def tables(trials: Sequence[Trial], counts: Mapping[str, np.ndarray]) -> str:
    labels, ebrs = sorted({t.label for t in trials}), sorted({t.ebr for t in trials})
    of_class = np.array([[trial.label == label for trial in trials] for label in labels])
    columns = {label: of_class[[row]] for row, label in enumerate(labels)} | {"mean": of_class}
    columns |= {f"{ebr:g} dB": of_class & [trial.ebr == ebr for trial in trials] for ebr in ebrs}

    def cell(arm: str, column: str) -> str:
        error, f = error_and_f(counts[arm], columns[column]).mean(axis=-1)
        theirs = dict(zip(PAPER_COLUMNS, PAPER.get(arm, ()), strict=False)).get(
            column.replace("_", "")
        )
        return f"{error:.2f} / {f:.3f}" + (" ({:.2f} / {:.3f})".format(*theirs) if theirs else "")

    means = [["ER / F", *columns]] + [[arm, *(cell(arm, c) for c in columns)] for arm in counts]
    weights = _resampled(trials, of_class)
    baseline = error_and_f(next(iter(counts.values())), weights)[:, 1].mean(axis=-1)
    spreads = [["", "ER by seed", "F by seed", "F, 95% over clips", "F over the CRNN's, 95%"]]
    for arm, values in counts.items():
        by_seed = [", ".join(f"{x:.3f}" for x in row) for row in error_and_f(values, of_class)]
        f = error_and_f(values, weights)[:, 1].mean(axis=-1)
        bounds = (np.nanpercentile(drawn, [2.5, 97.5]) for drawn in (f, f - baseline))
        spreads.append([arm, *by_seed, *("{:.3f} to {:.3f}".format(*pair) for pair in bounds)])
    return f"{_markdown(means)}\n\n{_markdown(spreads)}"
