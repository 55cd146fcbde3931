"""Replaying a fixed-shape function as one CUDA graph."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3


class Graphed[Result]:
    """Calls `function` a few times as it is, then captures it and replays the capture.

    Every call takes effect exactly once, so the function may step an optimizer. The next call
    overwrites the tensors of the result. Make only a few: PyTorch lends 32 streams in turn, and
    destroying a graph frees the workspace of any other that shares its stream.
    """

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._calls = 0

    def __call__(self, *inputs: Tensor) -> Result:
        self._calls += 1
        if self._calls <= WARM_UP_CALLS:
            return self._warm_up(inputs)
        if self._calls == WARM_UP_CALLS + 1:
            # Destroying another graph during a capture is an error.
            gc.collect()
            self._inputs = [tensor.clone() for tensor in inputs]
            with torch.cuda.graph(
                self._graph, stream=self._stream, capture_error_mode="thread_local"
            ):
                self._result = self._function(*self._inputs)
        for captured, tensor in zip(self._inputs, inputs, strict=True):
            captured.copy_(tensor)
        self._graph.replay()
        return self._result

    def _warm_up(self, inputs: tuple[Tensor, ...]) -> Result:
        # Workspaces and optimizer state must exist, made on the capturing stream, beforehand.
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            result = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return result
