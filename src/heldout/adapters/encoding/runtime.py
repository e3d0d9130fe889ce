"""Running a torch model at the speed that the hardware allows."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from heldout import parallel
from heldout.errors import InputError, require
from heldout.helpers.arrays import Array

Precision = Literal["float32", "bfloat16", "float16"]

# On a CPU, a batch of this many tokens stays in cache and still repays each pass over the weights.
_CPU_TOKENS = 1 << 11
_GPU_TOKENS = 1 << 14
# torch's number of threads is a setting of the whole process.
_RUNNING = threading.Lock()


def checked_precision(precision: Precision) -> Precision:
    if precision not in ("float32", "bfloat16", "float16"):
        raise InputError(
            f"precision must be 'float32', 'bfloat16' or 'float16', not {precision!r}."
        )
    return precision


def device() -> str:
    """A GPU if there is one, or else the CPU."""
    accelerator = _torch().accelerator.current_accelerator(check_available=True)
    return str(accelerator or "cpu")


def prepare(model: Any, precision: Precision = "float32") -> Any:
    """Ready a module for inference on `device()`, in place."""
    torch = _torch()
    model.eval().requires_grad_(False)
    # Not the buffers: position frequencies, for one, need their full precision.
    for parameter in filter(torch.is_floating_point, model.parameters()):
        parameter.data = parameter.data.to(getattr(torch, precision))
    if device() == "cpu":
        for layer in model.modules():
            if type(layer) is torch.nn.Linear:
                layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)
        require("heldout.adapters.encoding.bert", "text").pack_layers(model, linear)
    return model.to(device())


def linear(x: Any, weight: Any, bias: Any) -> Any:
    """torch's `linear`, by the fastest route for this machine."""
    torch = _torch()
    plain = x.is_cpu and x.dtype == weight.dtype == torch.float32
    if plain and _onednn_is_faster():
        return _onednn_linear(x, weight, bias)
    # Two libraries' pools of threads would spin against each other.
    if not plain or torch.get_num_threads() > 1:
        return torch.nn.functional.linear(x, weight, bias)
    # NumPy's BLAS is as fast as torch's, and its fresh arrays take far fewer page faults.
    product = x.reshape(-1, x.shape[-1]).contiguous().numpy() @ weight.numpy().T
    result = torch.from_numpy(product).view(*x.shape[:-1], len(weight))
    return result if bias is None else result.add_(bias)


def run_batches(function: Callable[[Array], Any], lengths: Array, *, threads: bool = True) -> Array:
    """`map_batches` for a function that gives a tensor. The rows come back as one float32 array."""
    outputs, order = map_batches(lambda batch: function(batch).float().cpu(), lengths, threads)
    return np.concatenate(outputs)[order]


def map_batches(
    function: Callable[[Array], Any], lengths: Array, threads: bool
) -> tuple[list[Any], Array]:
    """Call `function(positions)` on batches of inputs of similar `lengths`, which are in tokens.

    Gives the outputs, and each input's place among their rows. Inputs of equal length keep their
    order. On a CPU each core runs batches of its own, unless `threads` is False, so `function`
    must guard a shared tokenizer with a lock.
    """
    torch = _torch()
    on_cpu = device() == "cpu"
    run = torch.inference_mode()(function)
    with _RUNNING, parallel.serial_blas():
        cores = torch.get_num_threads()
        workers = cores if on_cpu and threads else 1
        batches = _batches(np.asarray(lengths), _CPU_TOKENS if on_cpu else _GPU_TOKENS, workers)
        workers = min(workers, len(batches))
        if workers == 1:
            outputs = list(map(run, batches))
        else:
            # Splitting each small operation over the cores would leave them waiting on each other.
            own = (cores // workers,)
            try:
                with ThreadPoolExecutor(workers, "encoder", torch.set_num_threads, own) as pool:
                    outputs = list(pool.map(run, batches))
            finally:
                torch.set_num_threads(cores)
    return outputs, np.concatenate(batches).argsort()


def _batches(lengths: Array, tokens: int, workers: int) -> list[Array]:
    """Longest first, each about `tokens` once padded. The workers share the last round evenly."""
    order = np.argsort(-lengths, kind="stable")
    batches: list[Array] = []
    while len(order):
        share = int(lengths[order].sum()) // (workers - len(batches) % workers)
        size = -(-min(max(share, tokens // 16), tokens) // max(int(lengths[order[0]]), 1))
        batches.append(order[:size])
        order = order[size:]
    return batches


@cache
def _torch() -> Any:
    return require("torch", "text")


@cache
def _onednn_is_faster() -> bool:
    """Unlike MKL, which torch multiplies with, it uses AVX-512 on AMD's processors too."""
    backends = _torch().backends
    return bool(backends.mkldnn.is_available() and backends.cpu.get_cpu_capability() == "AVX512")


def _onednn_linear(x: Any, weight: Any, bias: Any) -> Any:
    # A 1x1 convolution over a picture one pixel high is the same product, and torch gives it to
    # oneDNN. Without a stride, which changes nothing here, it would not do so on a single thread.
    picture = x.reshape(1, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)
    product = _torch().conv2d(picture, weight[:, :, None, None], bias, stride=(2, 1))
    return product.permute(0, 2, 3, 1).reshape(*x.shape[:-1], len(weight))
