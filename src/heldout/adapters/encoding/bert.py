"""BERT's layers on a CPU, without the work that cannot affect a vector.

A batch's real tokens are packed into one matrix, so that padding is never multiplied. The three
projections are one product, and the rest is done in place.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

_LAYOUTS = {
    f"transformers.models.{name}.modeling_{name}" for name in ("bert", "roberta", "xlm_roberta")
}


def pack_layers(model: Any, linear: Callable[..., Any]) -> None:
    """Replace the layers of each standard BERT in the model. Padding then comes out as zeros."""
    # ColBERT fills a query up to this length with masked tokens, and scores their outputs too.
    expansions = (getattr(module, "query_expansion", None) for module in model.modules())
    least = max((each["length"] for each in expansions if each), default=0)
    for module in list(model.modules()):
        if type(module).__module__ in _LAYOUTS and hasattr(module, "layer") and _is_plain(module):
            module.layer = torch.nn.ModuleList([_Packed(module.layer, linear, least)])


def _is_plain(encoder: Any) -> bool:
    """An adapter such as LoRA wraps a projection, and still shows the weights from before."""
    config = encoder.config
    return (
        config.hidden_act == "gelu"
        and not (config.is_decoder or config.output_hidden_states)
        and all(type(x) is torch.nn.Linear for layer in encoder.layer for x in _projections(layer))
    )


def _projections(layer: Any) -> list[Any]:
    return [getattr(layer.attention.self, name) for name in ("query", "key", "value")]


class _Packed(torch.nn.Module):
    def __init__(self, layers: Any, linear: Callable[..., Any], least: int) -> None:
        super().__init__()
        self.layers, self._linear, self._projections = layers, linear, []
        self._least = least
        for layer in layers:
            own, parts = layer.attention.self, _projections(layer)
            weight, bias = (
                torch.cat([getattr(x, name) for x in parts]) for name in ("weight", "bias")
            )
            self._projections.append((weight, bias))
            del own.query, own.key, own.value

    def forward(self, padded: Any, mask: Any = None, *_: Any, **__: Any) -> Any:
        seen = padded.new_ones(padded.shape[:2], dtype=torch.bool)
        if mask is not None:
            seen = mask[:, 0, 0] if mask.dtype == torch.bool else mask[:, 0, 0] == 0
        real = seen | (torch.arange(seen.shape[1]) < self._least)
        lengths, counts = (
            each.tolist() for each in real.sum(1).unique_consecutive(return_counts=True)
        )
        sizes = [length * count for length, count in zip(lengths, counts, strict=True)]
        masks = [
            None if keys.all() else keys.view(count, 1, 1, -1)
            for keys, count in zip(seen[real].split(sizes), counts, strict=True)
        ]
        x = padded[real]
        for layer, projection in zip(self.layers, self._projections, strict=True):
            heads, mixed = layer.attention.self.num_attention_heads, torch.empty_like(x)
            parts = self._linear(x, *projection).split(sizes), torch.split(mixed, sizes)
            for qkv, out, keys, count, length in zip(*parts, masks, counts, lengths, strict=True):
                shape = (count, length, 3, heads, x.shape[1] // heads)
                q, k, v = qkv.reshape(shape).permute(2, 0, 3, 1, 4)
                attended = scaled_dot_product_attention(q, k, v, keys).transpose(1, 2)
                out.view(attended.shape).copy_(attended)
            x = layer.attention.output.LayerNorm(layer.attention.output.dense(mixed).add_(x))
            inner = torch.ops.aten.gelu_(layer.intermediate.dense(x))
            x = layer.output.LayerNorm(layer.output.dense(inner).add_(x))
        return torch.zeros_like(padded).index_put_((real,), x)
