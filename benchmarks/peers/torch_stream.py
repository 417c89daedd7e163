"""`causal` on a stream: a PyTorch step with cached state, and the listener around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
import scipy.special
import torch
from peers.tensors import DEVICE, on_host
from peers.torch_causal import FRAMES, Causal, normalised, step_sums, views
from torch import Tensor, nn

from sedjax.detection.candidates import (
    FAINTEST_ACTIVITY,
    FAINTEST_BEGINNING,
    FOLLOWING,
    MOST_SUPPORT,
    RELEASE,
)

Notice = tuple[int, int, int, float]  # the onset's step, the class, 1 for an end, the confidence


class Step(nn.Module):
    """Each layer keeps the rows that its taps reach, so that nothing is computed twice."""

    def __init__(self, network: Causal) -> None:
        super().__init__()
        self.network = network

    def start(self) -> list[Tensor]:
        net = self.network
        bands, channels = net.mel.shape[1], net.project.out_features
        shapes = [(net.memory - 1, bands + 1), (2, bands, 2 * FRAMES + 2)]
        for before, _, after in net.taps[1:]:
            shapes += [(after - before, channels)] + [(after, channels)] * (after > 0)
        return [torch.zeros(1, *shape, device=DEVICE) for shape in shapes]

    def forward(
        self, bands: Tensor, mask: Tensor, step_mask: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        """Logits and the next state. `step_mask` also covers the steps that the layers hold."""
        net, count, past, following = self.network, int(bands.shape[1]), iter(state), []

        def extended(rows: Tensor) -> Tensor:
            rows = torch.cat([next(past), rows], dim=1)
            following.append(rows[:, count:])
            return rows

        sums, far = extended(step_sums(bands, mask)), net.memory - net.memory // 16
        recent = torch.stack([sums[:, i : i + net.memory].sum(dim=1) for i in range(count)], 1)
        highest = torch.stack([sums[:, i : i + far].amax(dim=1) for i in range(count)], 1)
        hidden = net.embed(extended(views(bands, mask, recent, highest)))
        held = sum(after for _, _, after in net.taps[1:])
        for dilated, mix, (_, _, after) in zip(net.dilated, net.mix, net.taps[1:], strict=True):
            inner = dilated(extended(normalised(hidden) * step_mask[held : held + count])).relu_()
            hidden = (extended(hidden)[:, :count] if after else hidden) + mix(inner)
            held -= after
        return net.head(normalised(hidden)), *following


@dataclass(slots=True)
class Candidate:
    onset: int
    quiet: int = 0
    confidence: float = 0.0
    highest: float = 0.0
    total: float = 0.0
    begun: bool = False


class Listener:
    """`steps[n]` takes `n` steps at once, on arrays that `convert` makes of NumPy's."""

    def __init__(
        self,
        pipeline: Any,
        thresholds: Sequence[float],
        step: Step,
        steps: Mapping[int, Callable[..., Any]],
        convert: Callable[[np.ndarray], Any],
    ) -> None:
        self.settings, self.thresholds, self.steps = pipeline.decoder, thresholds, steps
        self.window, self.hop = pipeline.framing.window, pipeline.framing.hop
        self.hann = scipy.signal.get_window("hann", self.window).astype(np.float32)
        self.frames = np.arange(FRAMES * max(steps))[:, None] * self.hop + np.arange(self.window)
        self.mel, self.convert = on_host(step.network.mel), convert
        self.ahead = pipeline.module.look_ahead
        self.state = [convert(on_host(part)) for part in step.start()]
        self.audio, self.done = None, 0
        self.candidates: list[Candidate | None] = [None] * len(thresholds)
        self.settled = {count: self.masks(self.window + self.ahead, count) for count in steps}

    def masks(self, done: int, count: int) -> tuple[Any, Any]:
        """The masks of the frames and of the steps, after `done` steps."""
        mask = np.ones(FRAMES * count)
        step_mask = np.arange(done - self.ahead, done + count) >= 0
        shaped = mask.reshape(1, count, FRAMES, 1), step_mask[:, None]
        return tuple(self.convert(each.astype(np.float32)) for each in shaped)

    def push(self, samples: np.ndarray) -> list[Notice]:
        if self.audio is None:
            self.audio = np.full(self.window // 2, samples[0])
        self.audio = np.concatenate([self.audio, samples])
        count = (len(self.audio) - self.window + self.hop) // (FRAMES * self.hop)
        if count < 1:
            return []
        spectrum = scipy.fft.rfft(self.audio[self.frames[: FRAMES * count]] * self.hann)
        bands = self.convert((np.abs(spectrum) @ self.mel).reshape(1, count, FRAMES, -1))
        early = self.done < self.ahead
        masks = self.masks(self.done, count) if early else self.settled[count]
        logits, *self.state = self.steps[count](bands, *masks, *self.state)
        self.audio, notices = self.audio[FRAMES * self.hop * count :], []
        for scores in scipy.special.expit(on_host(logits)).reshape(count, 2, -1).tolist():
            if self.done >= self.ahead:
                for label, pair in enumerate(zip(*scores, strict=True)):
                    self._follow(self.done - self.ahead, label, *pair, notices)
            self.done += 1
        return notices

    def _follow(
        self, step: int, label: int, activity: float, onset: float, notices: list[Notice]
    ) -> None:
        """In plain Python, which for a few classes is quicker than arrays."""
        s, threshold, last = self.settings, self.thresholds[label], self.candidates[label]
        clear = onset > s.clear_onset
        onset *= min(max(activity / max(onset, 1e-9), 1), MOST_SUPPORT) ** s.support
        if last is None and onset <= FAINTEST_BEGINNING and activity <= FAINTEST_ACTIVITY:
            return
        follows = (
            last is not None
            and last.begun
            and (clear or onset > max(FOLLOWING * last.confidence, FAINTEST_BEGINNING))
        )
        new = last is None or (follows and step - last.onset >= s.beginning_steps)
        before = last.confidence if last else 0.0
        now = Candidate(step) if new else last
        now.highest, now.total = max(now.highest, activity), now.total + activity
        evidence = now.total / (step - now.onset + 1 + s.patience_steps)
        now.confidence = max(now.confidence, onset, evidence)
        now.quiet = now.quiet + 1 if activity < RELEASE * now.highest else 0
        now.begun = (now.begun and not follows) or onset < max(
            now.confidence, FAINTEST_BEGINNING
        ) / 2
        over = now.quiet >= s.gap_steps
        if (new or over) and before > threshold:
            notices.append((last.onset, label, 1, before))
        if not over and now.confidence > threshold and (new or before <= threshold):
            notices.append((now.onset, label, 0, now.confidence))
        self.candidates[label] = None if over else now
