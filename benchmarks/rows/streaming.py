"""A live stream in chunks of 20 ms, from samples to notices of events."""

from collections.abc import Callable
from typing import Any

import data
import numpy as np
import torch
from harness import Way, compare, timed
from peers import runtimes, torch_causal, torch_stream
from peers.tensors import DEVICE
from results import Result, Setup

import sedjax
from sedjax.cli.runtime import answer_at_once

answer_at_once()  # as `sedjax listen` does

CHUNK_SECONDS = 0.02


def _disagreement(found: np.ndarray, expected: np.ndarray) -> float:
    """The share of notices that only one side has, or the worst difference in confidence."""
    theirs, ours = ({tuple(row[:3]): row[3] for row in rows} for rows in (found, expected))
    if not ours:
        raise AssertionError("the model finds nothing, so the notices would show nothing")
    gaps = [abs(theirs[key] - ours[key]) for key in theirs.keys() & ours.keys()]
    return float(max([len(theirs.keys() ^ ours.keys()) / len(ours), *gaps]))


def listen(setup: Setup, seconds: int) -> Result:
    model = sedjax.load(data.model_folder(setup, "causal"))
    pipeline, rate = model.detector, model.sample_rate
    chunks = data.recordings(1, seconds).reshape(-1, round(CHUNK_SECONDS * rate))
    step = torch_stream.Step(torch_causal.Causal(pipeline, model.weights, by_matmul=True)).eval()

    def way(listener: Any, how: str = "", as_row: Callable[[Any], tuple] = tuple) -> Way:
        """The stream runs on from call to call, so only the first one's notices are compared."""

        def job() -> list:
            return [notice for chunk in chunks for notice in listener.push(chunk)]

        job = job if isinstance(listener, sedjax.Listener) else torch.inference_mode()(job)
        return Way(job, how, output=lambda: np.array([as_row(notice) for notice in job()]))

    def as_row(notice: Any) -> tuple:
        onset, _, label, confidence = notice.event
        first = round(onset * rate / pipeline.step_samples)
        return first, model.classes.index(label), notice.kind == "end", confidence

    def peer(how: str, steps: dict[int, Callable], convert: Callable) -> Way:
        thresholds = model.thresholds.tolist()
        return way(torch_stream.Listener(pipeline, thresholds, step, steps, convert), how)

    def moved(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(DEVICE)

    def inputs(count: int) -> tuple[torch.Tensor, ...]:
        bands, ahead = pipeline.frontend.bands, pipeline.module.look_ahead
        shapes = (1, count, 2, bands), (1, count, 2, 1), (ahead + count, 1)
        return *(torch.ones(shape, device=DEVICE) for shape in shapes), *step.start()

    counts = range(1, -(-chunks.shape[1] // pipeline.step_samples) + 1)
    graphs = {count: runtimes.exported(step, inputs(count)) for count in counts}
    others = {
        "PyTorch": [peer("eager", dict.fromkeys(counts, step), moved)],
        "onnxruntime": [
            peer(
                f"threads: {threads}",
                {count: runtimes.session(graph, threads) for count, graph in graphs.items()},
                np.asarray,
            )
            for threads in sorted({1, torch.get_num_threads()})
        ],
    }
    compiling, listener = timed(lambda: sedjax.Listener(model))
    ours, amounts = way(listener, as_row=as_row), {"audio_seconds": CHUNK_SECONDS}
    result = compare(setup, ours, others, 1e-3, _disagreement, len(chunks), **amounts)
    result.timings[0].compiling = compiling
    return result
