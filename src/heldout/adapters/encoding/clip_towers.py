"""The standard CLIP towers, without the work that cannot affect a vector.

Under a causal mask a token depends only on those before it. So padding is never computed, and a
beginning that several captions share ("a man", "a photo of a") is computed once. In both towers
only one token of the last block is read, so the others skip its MLP.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import open_clip
import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, VisionTransformer

from heldout.adapters.encoding.runtime import linear
from heldout.helpers.arrays import Array


def has_causal_text(model: Any) -> bool:
    """Whether `encode_causal_text` applies. It does not to SigLIP, which reads its padding."""
    return (
        type(model) is open_clip.CLIP
        and model.attn_mask is not None
        and model.text_pool_type == "argmax"
        and _is_standard(model.transformer)
    )


def encode_causal_text(model: Any, tokens: Array) -> Any:
    """`model.encode_text(tokens)`. Sort the rows first: only neighbours share their beginnings."""
    ends = tokens.argmax(axis=1)
    tokens = tokens[:, : ends.max() + 1]
    real = np.arange(tokens.shape[1]) <= ends[:, None]
    fresh = real.copy()
    fresh[1:] &= ~np.logical_and.accumulate((tokens[1:] == tokens[:-1]) & real[:-1], axis=1)
    # Each place's number among the fresh ones. Padding gets any, since nothing attends to it.
    layout = np.maximum.accumulate(fresh * (fresh.cumsum().reshape(fresh.shape) - 1), axis=0)
    tensor = partial(torch.as_tensor, device=model.positional_embedding.device)
    rows, places = map(tensor, fresh.nonzero())
    spread, last = tensor(layout), tensor(layout[np.arange(len(ends)), ends])

    def attend(qkv: Any, heads: int) -> Any:
        return _attention(qkv[spread], heads, causal=True)[rows, places]

    x = model.token_embedding(tensor(tokens[fresh])) + model.positional_embedding[places]
    x = model.ln_final(_blocks(model.transformer, x, attend, last))
    projection = model.text_projection
    if isinstance(projection, torch.Tensor):
        return x @ projection
    return x if projection is None else projection(x)


def shorten_vision(visual: Any) -> None:
    """Make a standard vision tower finish only its class token."""
    if (
        type(visual) is VisionTransformer
        and visual.pool_type == "tok"
        and visual.attn_pool is None
        and _is_standard(visual.transformer)
    ):
        attend = partial(_attention, causal=False)
        first = (slice(None), slice(1))
        visual.transformer.forward = partial(_blocks, visual.transformer, attend=attend, kept=first)


@torch.no_grad()
def fold_quick_gelu(model: Any) -> None:
    """QuickGELU(x) is SiLU(1.702 x) / 1.702. With the factors in the weights, it is in place."""
    for block in model.modules():
        if type(block) is ResidualAttentionBlock and type(block.mlp.gelu) is QuickGELU:
            for parameter in block.mlp.c_fc.parameters():
                parameter.mul_(1.702)
            block.mlp.c_proj.weight.div_(1.702)
            block.mlp.gelu = torch.nn.SiLU(inplace=True)


def _is_standard(transformer: Any) -> bool:
    return all(type(block) is ResidualAttentionBlock for block in transformer.resblocks)


def _blocks(transformer: Any, x: Any, attend: Callable[[Any, int], Any], kept: Any) -> Any:
    """The `kept` tokens of the transformer's output."""
    for block in transformer.resblocks:
        qkv = linear(block.ln_1(x), block.attn.in_proj_weight, block.attn.in_proj_bias)
        mixed = attend(qkv, block.attn.num_heads)
        if block is transformer.resblocks[-1]:
            x, mixed = x[kept], mixed[kept]
        x = block.ls_1(block.attn.out_proj(mixed)).add_(x)
        x = block.ls_2(block.mlp(block.ln_2(x))).add_(x)
    return x


def _attention(qkv: Any, heads: int, *, causal: bool) -> Any:
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
    return mixed.transpose(1, 2).flatten(2)
