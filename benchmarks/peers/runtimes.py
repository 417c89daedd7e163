"""A PyTorch module in onnxruntime, and the arithmetic that one needs."""

import io
import os
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from peers.tensors import DEVICE
from torch.utils.flop_counter import FlopCounterMode


def exported(module: torch.nn.Module, inputs: Sequence[torch.Tensor]) -> bytes:
    """For these shapes alone, which lets onnxruntime fold the most."""
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(module, tuple(inputs), graph, dynamo=False, opset_version=17)
    return graph.getvalue()


def session(graph: bytes, threads: int) -> Callable[..., list[np.ndarray]]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    cuda = (
        DEVICE.type == "cuda" and "CUDAExecutionProvider" in onnxruntime.get_available_providers()
    )
    providers = ["CUDAExecutionProvider"] * cuda + ["CPUExecutionProvider"]
    loaded = onnxruntime.InferenceSession(graph, options, providers)
    names = [each.name for each in loaded.get_inputs()]
    return lambda *arrays: loaded.run(None, dict(zip(names, arrays, strict=True)))


def flops(job: Callable[[], object]) -> int:
    """Of the matmuls and convolutions in the plain network.

    XLA's own count takes a loop's body once, and includes the zeros that sedjax pads kernels with.
    """
    backends = torch.backends.mkldnn, torch.backends.cudnn
    were = [backend.enabled for backend in backends]
    try:
        for backend in backends:  # their recurrent layers are opaque to the counter
            backend.enabled = False
        with FlopCounterMode(display=False) as counter:
            job()
    finally:
        for backend, was in zip(backends, were, strict=True):
            backend.enabled = was
    return counter.get_total_flops()
