"""What a validation's figures do and do not show, and what would make the model better."""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

logger = logging.getLogger(__name__)

POOR_F1 = 0.7
FEW_SOUNDS = 30  # with fewer, an F1 is uncertain by more than 0.1 either way
NAMED = 5
NORMAL_95 = 1.96

Figures = Mapping[str, Any]  # as `fit_thresholds` gives them


def f1_interval(f1: float, sounds: int) -> tuple[float, float]:
    """Wilson's 95% interval, in which a sound counts once however often it was played."""
    spare = NORMAL_95**2 / max(sounds, 1)
    half = math.sqrt(spare * f1 * (1 - f1) + spare**2 / 4)
    return max((f1 + spare / 2 - half) / (1 + spare), 0), min(
        (f1 + spare / 2 + half) / (1 + spare), 1
    )


def advice(figures: Figures) -> list[str]:
    """Whole sentences; none if the model is good and the evidence sound."""
    return [*_on_the_model(figures), *_on_the_evidence(figures)]


def warn_about(figures: Figures) -> None:
    for sentence in advice(figures):
        logger.warning("%s", sentence)


def _some(labels: list[str]) -> str:
    more = len(labels) - NAMED
    return ", ".join(labels[:NAMED]) + (f" and {more} more" if more > 0 else "")


def _on_the_model(figures: Figures) -> Iterator[str]:
    tested = {label: each for label, each in figures["classes"].items() if each["events"]}
    if figures["f1"] < POOR_F1:
        yield f"the model is poor, with an F1 of {figures['f1']:.2f}: {_cause(figures)}"
    elif weak := [label for label, each in tested.items() if each["f1"] < POOR_F1 - 0.2]:
        yield f"the model is poor at {_some(weak)}; add examples of those from other recordings"
    if noisy := figures["raised_for_noise"]:
        yield (
            f"plain noise resembles {_some(noisy)}, so their thresholds were raised against it; "
            "train for longer, or add clearer examples"
        )


def _cause(figures: Figures) -> str:
    """The largest share of the errors."""
    events = sum(each["events"] for each in figures["classes"].values())
    misses = events * (1 - figures["recall"])
    if figures["mistimed"] > misses / 2:
        return (
            f"it finds most of the sounds, but not their onsets within {figures['collar']:.2g} s; "
            "start every label at the same part of its sound"
        )
    if figures["confused"] > misses / 2:
        true, found, _ = figures["confusions"][0]
        return f"it mistakes classes, such as {true} for {found}; add examples, or join them"
    if 0 < figures["precision"] < figures["recall"]:
        return (
            "it raises false alarms; label any of the sounds that were passed over, and add "
            "--backgrounds that hold what it mistakes for them"
        )
    return "it misses sounds; add examples from more recordings, or train for longer"


def _on_the_evidence(figures: Figures) -> Iterator[str]:
    if figures["heard"] == "sounds":
        yield (
            "there were too few sounds to hold any out, so the thresholds and figures come from "
            "the training sounds and are too good; add some until a class has four"
        )
        return
    if figures["heard"] == "recordings":
        yield (
            "the validation events come from recordings that were trained on, so other recordings "
            "will score lower; add labelled recordings until there are four"
        )
    if figures["sounds"] < FEW_SOUNDS:
        low, high = f1_interval(figures["f1"], figures["sounds"])
        yield (
            f"the evidence is thin: with {figures['sounds']} validation sounds, the F1 may lie "
            f"anywhere from {low:.2f} to {high:.2f}; add examples until {FEW_SOUNDS} are held out"
        )
    if untested := [label for label, each in figures["classes"].items() if not each["events"]]:
        yield f"no validation sound is of {_some(untested)}; add some from another recording"
    if not figures["hours"]:
        yield (
            "only made-up noise was used to count false alarms, and real places raise more; add "
            "--backgrounds from where the model will be used"
        )
