"""Times cases of bench/sweep in NumPy and PyTorch. It reads a case from each line, and answers with the timings."""

import functools
import json
import math
import resource
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Op = Callable[..., Any]
Json = dict[str, Any]

EINSUM = "pi,qj,ijkl,rk,sl->pqrs"


def numpy_softmax(x: Array, axis: int) -> Array:
    e: Array = np.exp(x - x.max(axis, keepdims=True))
    e /= e.sum(axis, keepdims=True)
    return e


def numpy_sort(x: Array) -> Array:
    """Finds the places too, as Slope's and PyTorch's sorts do."""
    return np.take_along_axis(x, x.argsort(), -1)


def numpy_top5(x: Array) -> Array:
    return numpy_sort(np.take_along_axis(x, x.argpartition(-5)[..., -5:], -1))[
        ..., ::-1
    ]


def both(op: Op) -> tuple[Op, Op]:
    return op, op


# Each op in PyTorch, and in NumPy if it has one.
OPS: dict[str, tuple[Op, Op | None]] = {
    "add": (torch.add, np.add),
    "add-row": (torch.add, np.add),
    "mul-column": (torch.mul, np.multiply),
    "div": (torch.div, np.divide),
    "mul-scalar": both(lambda x: x * 2.5),
    "pow": (torch.pow, np.power),
    "less": (torch.lt, np.less),
    "where": (lambda a, b, m: torch.where(m, a, b), lambda a, b, m: np.where(m, a, b)),
    "cast": (lambda x: x.int(), lambda x: x.astype(np.int32)),
    "sqrt": (torch.sqrt, np.sqrt),
    "exp": (torch.exp, np.exp),
    "log": (torch.log, np.log),
    "sin": (torch.sin, np.sin),
    "tanh": (torch.tanh, np.tanh),
    "relu": (torch.relu, lambda x: np.maximum(x, 0)),
    "sigmoid": (torch.sigmoid, lambda x: 1 / (1 + np.exp(-x))),
    "gelu": (F.gelu, None),
    "sum": both(lambda x: x.sum()),
    "sum-0": both(lambda x: x.sum(0)),
    "sum-1": both(lambda x: x.sum(1)),
    "prod-0": both(lambda x: x.prod(0)),
    "prod-1": both(lambda x: x.prod(1)),
    "min-0": (lambda x: x.amin(0), lambda x: x.min(0)),
    "min-1": (lambda x: x.amin(1), lambda x: x.min(1)),
    "max-0": (lambda x: x.amax(0), lambda x: x.max(0)),
    "max-1": (lambda x: x.amax(1), lambda x: x.max(1)),
    "argmax": both(lambda x: x.argmax()),
    "argmax-0": both(lambda x: x.argmax(0)),
    "argmax-1": both(lambda x: x.argmax(1)),
    "var-1": (lambda x: x.var(1), lambda x: x.var(1, ddof=1)),
    "softmax-0": (lambda x: x.softmax(0), lambda x: numpy_softmax(x, 0)),
    "softmax-1": (lambda x: x.softmax(1), lambda x: numpy_softmax(x, 1)),
    "softmax-3": (lambda x: x.softmax(3), None),
    "layer-norm": (lambda x, w, b: F.layer_norm(x, w.shape, w, b), None),
    "cumsum-0": both(lambda x: x.cumsum(0)),
    "cumsum-1": both(lambda x: x.cumsum(1)),
    "cumprod-1": both(lambda x: x.cumprod(1)),
    "sort": (lambda x: x.view(-1).sort()[0], lambda x: numpy_sort(x.ravel())),
    "sort-1": (lambda x: x.sort(stable=True)[0], numpy_sort),
    "top5": (lambda x: x.view(-1).topk(5)[0], lambda x: numpy_top5(x.ravel())),
    "top5-1": (lambda x: x.topk(5)[0], numpy_top5),
    "gather-0": (lambda x, i: x.gather(0, i), lambda x, i: np.take_along_axis(x, i, 0)),
    "gather-1": (lambda x, i: x.gather(1, i), lambda x, i: np.take_along_axis(x, i, 1)),
    "select-rows": (lambda x, i: x.index_select(0, i), lambda x, i: x.take(i, 0)),
    "scatter-add-1": (lambda x, v, i: x.scatter_add(1, i, v), None),
    "concat-1": (lambda *x: torch.cat(x, 1), lambda *x: np.concatenate(x, 1)),
    "flatten-transpose": both(lambda x: x.T.reshape(-1)),
    "matmul": (torch.matmul, np.matmul),
    "linear": (F.linear, lambda x, w: x @ w.T),
    "einsum": (
        lambda *x: torch.einsum(EINSUM, x),
        lambda *x: np.einsum(EINSUM, *x, optimize=True),
    ),
    "conv": (F.conv2d, None),
    "depthwise": (lambda x, w: F.conv2d(x, w, padding=1, groups=len(w)), None),
    "max-pool": (lambda x: F.max_pool2d(x, 2), None),
    "batch-norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), None),
    "formula": both(lambda a, b, c: (a * b) / (c + 1)),
    "chain": both(lambda a, b: abs((a * b + a) * 0.5 - b)),
}


@functools.lru_cache(8)
def scattered(start: int, size: int) -> Array:
    """Returns the values in [0, 1) that follow the given place in the sequence that Slope's side uses."""
    x = np.arange(start, start + size, dtype=np.uint32)
    for _ in range(2):
        x *= 0x45D9F3B
        x ^= x >> 16
    return x / 2**32


def build(operand: Json, i: int, dtype: str) -> torch.Tensor:
    """Returns operand number i of a case. NumPy shares its memory, which PyTorch aligns."""

    def stored(*shape: int) -> torch.Tensor:
        x = torch.from_numpy(scattered(1009 * i, math.prod(shape))).view(shape)
        x = x.mul(operand["High"] - operand["Low"]).add_(operand["Low"])
        if operand.get("DType"):
            return x.long().to(getattr(torch, operand["DType"]))
        return x.to(getattr(torch, dtype))

    match operand.get("Layout"), operand["Shape"]:
        case "transposed", [rows, columns]:
            return stored(columns, rows).T
        case "stepped", [rows, columns]:
            return stored(rows, columns, 2)[..., 0]
        case "broadcast", [rows, columns]:
            return stored(columns).expand(rows, columns)
    return stored(*operand["Shape"])


MAX_SETTLING = 3.0


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


def seconds_per_call(op: Op, args: list[Any], budget: float) -> float:
    """Warms op up, and takes the fastest of five groups of calls, or of as few as two if they are slow."""

    def group(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            op(*args)
        return time.perf_counter() - start

    calls, faults = 1, 0
    deadline = time.perf_counter() + MAX_SETTLING
    while page_faults() > faults + 2 and time.perf_counter() < deadline:
        faults = page_faults()
        while group(calls) < budget / 5:
            calls *= 2
        group(2 * calls)
    groups: list[float] = []
    deadline = time.perf_counter() + 10 * budget
    while len(groups) < 2 or (len(groups) < 5 and time.perf_counter() < deadline):
        groups.append(group(calls) / calls)
    return min(groups)


def measure(library: str, op: Op, args: list[Any], budget: float) -> Json:
    y = np.asarray(op(*args))
    sample = y.flat[:: y.size // 4096 | 1]
    sample = sample * scattered.__wrapped__(1, sample.size)
    del y
    return {
        "Library": library,
        "Seconds": seconds_per_call(op, args, budget),
        "Sum": sample.sum(),
        "Scale": abs(sample).sum(),
    }


def timings(case: Json, budget: float) -> list[Json]:
    torch_op, numpy_op = OPS[case["Op"]]
    x = [build(o, i, case["DType"]) for i, o in enumerate(case["Operands"])]
    if case["Backward"]:
        shape = torch_op(*x).shape
        seed = build({"Shape": shape, "Low": 0.5, "High": 1.5}, len(x), case["DType"])
        leaves = [t.requires_grad_() for t in x if t.is_floating_point()]

        def gradient() -> torch.Tensor:
            return torch.autograd.grad(torch_op(*x), leaves, seed)[0]

        return [measure("torch", gradient, [], budget)]
    found = []
    if numpy_op:
        found.append(measure("numpy", numpy_op, [t.numpy() for t in x], budget))
    return [*found, measure("torch", torch_op, x, budget)]


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(timings(json.loads(line), float(sys.argv[1]))), flush=True)
