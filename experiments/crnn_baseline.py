"""A CRNN of the kind that is the baseline of DCASE's task 4, in PyTorch, for a given CPU time.

At DCASE's 16 kHz and steps of 64 ms it could neither hear a bat nor resolve a fly's pulses, so it
is given the sample rate, the band and the output step that sedjax chose for the same sounds, and
sedjax's window where that is longer than DCASE's two steps.

DCASE's recipe takes hours on a GPU. To learn in minutes on one core, this has half the bands,
smaller batches, less dropout and a rate that decays. All labels are strong, so it has no mean
teacher and no attention pooling.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage, special
from torch import Tensor, nn

from sedjax.events import Band, Event
from sedjax.features.mel import band_means
from sedjax.io.audio import Source
from sedjax.io.recordings import Labelled

BANDS, FRAMES_IN_STEP, STEPS_IN_WINDOW = 64, 4, 2
RANGE_DB, SILENT_DB = 80, -200
CHANNELS = 16, 32, 64, 128, 128, 128, 128
POOLS = (2, 2), (2, 2), (1, 2), (1, 2), (1, 2), (1, 2), (1, 1)  # of frames and of bands
UNITS, DROPOUT = 128, 0.1

BATCH, CROP_STEPS = 4, 96
MARGIN_STEPS = 12  # at each end of a crop, which detection takes from its neighbour instead
LEARNING_RATE, WARM_UP = 2e-3, 0.1
SETTLING_BATCHES = 32
EVENT_CHANCE = 0.5  # of a crop that is placed on an event, as a sparse set has few in any other
MIXUP_CHANCE, MIXUP_ALPHA = 0.5, 0.2
POINT_STEPS, GAP_STEPS = 2, 2  # a point label's target, and the room before the next of a class

MEDIAN_STEPS = 1, 3, 5, 7, 11, 17, 27, 41
THRESHOLDS = special.expit(np.linspace(-4, 3, 22)).round(3).tolist()

Judge = Callable[[Sequence[Sequence[Event]], Sequence[Sequence[Event]]], float]
"""The F1, from each recording's true events and from those found in it."""


@dataclass(frozen=True)
class Hearing:
    """What is taken from sedjax. The step and the window are samples."""

    sample_rate: int
    band: Band
    step: int
    window: int

    @property
    def hop(self) -> int:
        return self.step // FRAMES_IN_STEP

    @property
    def step_seconds(self) -> float:
        return FRAMES_IN_STEP * self.hop / self.sample_rate

    def log_mel(self, source: Source) -> Tensor:
        """Decibels, `[steps, FRAMES_IN_STEP, BANDS]`."""
        audio = torch.from_numpy(source.read(self.sample_rate))
        window = max(self.window, STEPS_IN_WINDOW * self.step)
        frames = FRAMES_IN_STEP * max(math.ceil(len(audio) / (FRAMES_IN_STEP * self.hop)), 1)
        audio = nn.functional.pad(audio, (window // 2, window + self.step))
        low, high = (hertz * window / self.sample_rate for hertz in self.band)
        bands = torch.from_numpy(band_means(low, high, window // 2 + 1, BANDS)).float()
        taper = torch.hamming_window(window)
        parts = audio.unfold(0, window, self.hop)[:frames].split(4096)
        mel = torch.cat([torch.fft.rfft(part * taper).abs() @ bands for part in parts])
        return (20 * mel.log10()).clamp(min=SILENT_DB).reshape(-1, FRAMES_IN_STEP, BANDS)


class Gate(nn.Module):
    """A linear map of the channels, each let through by its own input's sigmoid."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.linear = nn.Conv2d(channels, channels, 1)

    def forward(self, image: Tensor) -> Tensor:
        return self.linear(image) * image.sigmoid()


class Crnn(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        blocks = [
            nn.Sequential(
                nn.Conv2d(before, after, 3, padding=1, bias=False),
                nn.BatchNorm2d(after),
                Gate(after),
                nn.AvgPool2d(pool),
                nn.Dropout(DROPOUT),  # after pooling, as a CPU is slow to draw the masks
            )
            for before, after, pool in zip((1, *CHANNELS[:-1]), CHANNELS, POOLS, strict=True)
        ]
        self.blocks = nn.Sequential(*blocks).to(memory_format=torch.channels_last)
        self.gru = nn.GRU(CHANNELS[-1], UNITS, 2, batch_first=True, bidirectional=True)
        self.dropout, self.output = nn.Dropout(DROPOUT), nn.Linear(2 * UNITS, classes)

    def forward(self, crops: Tensor) -> Tensor:
        """From `normalised` crops to logits, `[batch, steps, classes]`."""
        image = self.blocks(crops.flatten(1, 2)[:, None])
        return self.output(self.dropout(self.gru(image[..., 0].transpose(1, 2))[0]))


def normalised(crops: Tensor) -> Tensor:
    """Each crop to a mean of 0 and a deviation of 1."""
    own = 1, 2, 3
    crops = crops.maximum(crops.amax(own, keepdim=True) - RANGE_DB)
    return (crops - crops.mean(own, keepdim=True)) / (crops.std(own, keepdim=True) + 1e-3)


def at_least_a_crop(mel: Tensor) -> Tensor:
    """A short recording goes on with its quiet level: silence would change the normalisation."""
    if len(mel) >= CROP_STEPS:
        return mel
    quiet = mel.flatten(0, 1).quantile(0.1, dim=0)
    return torch.cat([mel, quiet.expand(CROP_STEPS - len(mel), FRAMES_IN_STEP, BANDS)])


def step_targets(
    events: Sequence[Event], classes: Sequence[str], steps: int, step_seconds: float
) -> Tensor:
    """`[steps, classes]`. An event ends before the next of its class, or the two would be one."""
    targets = torch.zeros(steps, len(classes), dtype=torch.bool)
    following: dict[str, int] = {}
    for onset, offset, label, _ in sorted(events, reverse=True):
        first = round(onset / step_seconds)
        stop = first + POINT_STEPS if onset == offset else round(offset / step_seconds)
        stop = min(stop, following.get(label, steps + GAP_STEPS) - GAP_STEPS)
        targets[first : max(stop, first + 1), classes.index(label)] = True
        following[label] = first
    return targets


class Crops:
    """Batches from anywhere in the recordings."""

    def __init__(
        self, recordings: Iterable[Labelled], classes: Sequence[str], hearing: Hearing, seed: int
    ) -> None:
        self.random = np.random.default_rng(seed)
        self.mels, self.targets = list[Tensor](), list[Tensor]()
        onsets: dict[str, list[tuple[int, int]]] = {label: [] for label in classes}
        for number, (source, events, _) in enumerate(recordings):
            self.mels.append(mel := at_least_a_crop(hearing.log_mel(source)))
            self.targets.append(step_targets(events, classes, len(mel), hearing.step_seconds))
            for event in events:
                onsets[event.label].append((number, round(event.onset / hearing.step_seconds)))
        self.onsets = [own for own in onsets.values() if own]
        lengths = np.array([len(mel) for mel in self.mels])
        self.shares = lengths / lengths.sum()
        self.priors = sum(targets.sum(0) for targets in self.targets) / int(lengths.sum())

    def _crop(self) -> tuple[Tensor, Tensor]:
        random = self.random
        if random.random() < EVENT_CHANCE:
            own = self.onsets[random.integers(len(self.onsets))]
            number, step = own[random.integers(len(own))]
        else:
            number = random.choice(len(self.mels), p=self.shares)
            step = random.integers(len(self.mels[number]))
        first = np.clip(step - random.integers(CROP_STEPS), 0, len(self.mels[number]) - CROP_STEPS)
        return self.mels[number][first:][:CROP_STEPS], self.targets[number][first:][:CROP_STEPS]

    def batch(self) -> tuple[Tensor, Tensor]:
        mels, targets = map(torch.stack, zip(*(self._crop() for _ in range(BATCH)), strict=True))
        targets = targets.float()
        if self.random.random() < MIXUP_CHANCE:
            share = self.random.beta(MIXUP_ALPHA, MIXUP_ALPHA)
            magnitudes = 10 ** (mels / 20)
            mels = 20 * magnitudes.lerp(magnitudes.roll(1, 0), share).log10()
            targets = targets.lerp(targets.roll(1, 0), share)
        return normalised(mels), targets


@dataclass(frozen=True)
class Baseline:
    network: Crnn
    hearing: Hearing
    classes: Sequence[str]
    threshold: float = 0.5
    median_steps: int = 7

    @torch.inference_mode()
    def probabilities(self, source: Source) -> np.ndarray:
        """`[steps, classes]`, from crops as long as training's, which are normalised alike."""
        steps = len(mel := self.hearing.log_mel(source))
        mel = at_least_a_crop(mel)
        last = len(mel) - CROP_STEPS
        firsts = [*range(0, last, CROP_STEPS - 2 * MARGIN_STEPS), last]
        result = torch.zeros(len(mel), len(self.classes))
        for some in torch.tensor(firsts).split(16):
            crops = normalised(mel[some[:, None] + torch.arange(CROP_STEPS)])
            for first, logits in zip(some.tolist(), self.network(crops), strict=True):
                margin = MARGIN_STEPS if first else 0
                result[first + margin : first + CROP_STEPS] = logits[margin:].sigmoid()
        return result[:steps].numpy()

    def smoothed(self, probabilities: np.ndarray) -> np.ndarray:
        tracks = [ndimage.median_filter(track, self.median_steps) for track in probabilities.T]
        return np.transpose(tracks)

    def events(self, smoothed: np.ndarray) -> list[Event]:
        changes = np.diff((smoothed > self.threshold).T, prepend=False, append=False)
        labels, steps = np.nonzero(changes)
        times = (steps * self.hearing.step_seconds).tolist()
        return sorted(
            map(Event, times[::2], times[1::2], (self.classes[i] for i in labels[::2]), strict=True)
        )

    def detect(self, source: Source) -> list[Event]:
        return self.events(self.smoothed(self.probabilities(source)))

    def save(self, path: Path) -> None:
        parts = {"network": self.network.state_dict(), "hearing": asdict(self.hearing)}
        torch.save(vars(self) | parts, path)


class Trained(NamedTuple):
    baseline: Baseline
    updates: int
    validation_f1: float


def train(
    training: Iterable[Labelled],
    held_out: Iterable[Labelled],
    classes: Sequence[str],
    hearing: Hearing,
    judge: Judge,
    cpu_seconds: float,
    seed: int,
) -> Trained:
    """All the `cpu_seconds` go to updates: features and the choice of threshold are free."""
    torch.set_num_threads(1)  # more would spend CPU time waiting for each other
    torch.manual_seed(seed)
    network = Crnn(len(classes))
    updates = _fit(network, Crops(training, classes, hearing, seed), cpu_seconds)
    baseline, f1 = _calibrated(Baseline(network.eval(), hearing, classes), held_out, judge)
    return Trained(baseline, updates, f1)


def _fit(network: Crnn, crops: Crops, cpu_seconds: float) -> int:
    # Else the first of its few updates would go to learning that events are rare.
    network.output.bias.data = crops.priors.logit(1e-4)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    start, updates = time.process_time(), 0
    while (done := (time.process_time() - start) / cpu_seconds) < 1:
        schedule = min(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * schedule
        mels, targets = crops.batch()
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(mels), targets).backward()
        optimiser.step()
        updates += 1
    # After few updates, batch norm's running statistics lag behind the weights.
    torch.optim.swa_utils.update_bn((crops.batch() for _ in range(SETTLING_BATCHES)), network)
    return updates


def _calibrated(
    baseline: Baseline, held_out: Iterable[Labelled], judge: Judge
) -> tuple[Baseline, float]:
    """With the median filter and the threshold of the best F1, and that F1."""
    heard = [(events, baseline.probabilities(source)) for source, events, _ in held_out]
    truth, f1s = [events for events, _ in heard], {}
    for median_steps in MEDIAN_STEPS:
        filtering = replace(baseline, median_steps=median_steps)
        smoothed = [filtering.smoothed(probabilities) for _, probabilities in heard]
        for threshold in THRESHOLDS:
            found = list(map(replace(filtering, threshold=threshold).events, smoothed))
            f1s[threshold, median_steps] = judge(truth, found)
    # A small held-out set leaves many ties, of which the middle one is the safest.
    best = max(f1s.values())
    ties = sorted(choice for choice, f1 in f1s.items() if f1 == best)
    threshold, median_steps = ties[len(ties) // 2]
    return replace(baseline, threshold=threshold, median_steps=median_steps), best
