"""The standard CLIP towers, without the work that cannot affect a vector.

Under a causal mask a token depends only on those before it. So padding is never computed, and a
beginning that several captions share ("a man", "a photo of a") is computed once. In both towers
only one token of the last block is read, so the others skip all of that block's products.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import open_clip
import torch
from open_clip.transformer import QuickGELU, ResidualAttentionBlock, VisionTransformer
from torch.nn.functional import scaled_dot_product_attention

from heldout.adapters.encoding.runtime import linear
from heldout.helpers.arrays import Array

# Text tokens attend in runs of this many, each to the few tokens that any of them can see.
_RUN = 32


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
    asking, asked, visible = map(tensor, _runs(layout, *fresh.nonzero()))

    def attend(qkv: Any) -> Any:
        q, k, v = (qkv[each, n].transpose(1, 2) for n, each in enumerate((asking, asked, asked)))
        mixed = scaled_dot_product_attention(q, k, v, visible[:, None])
        return mixed.transpose(1, 2).flatten(0, 1)[: len(qkv)]

    x = model.token_embedding(tensor(tokens[fresh]))
    x += model.positional_embedding[tensor(fresh.nonzero()[1])]
    last = tensor(layout[np.arange(len(ends)), ends])
    x = _blocks(model.transformer, x, attend, last, tensor(layout), tensor(real)[:, None])
    x = model.ln_final(x)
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
        visual.conv1.forward = partial(_patches, visual.conv1)
        visual.transformer.forward = partial(_class_tokens, visual.transformer)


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


def _runs(layout: Array, rows: Array, places: Array) -> tuple[Array, Array, Array]:
    """For each run: its tokens, those with the beginning of its first, and which sees which."""
    own = np.arange(-(-len(rows) // _RUN) * _RUN).clip(max=len(rows) - 1).reshape(-1, _RUN)
    first = own[:, :1]
    before = np.arange(places[first].max())
    asked = np.c_[layout[rows[first], before], own]
    once = np.c_[before < places[first], np.diff(own, prepend=-1) > 0][:, None]
    asking, keys = own[:, :, None], asked[:, None]
    return (
        own,
        asked,
        once & (layout[rows[asking], np.minimum(places[keys], places[asking])] == keys),
    )


def _patches(convolution: Any, images: Any) -> Any:
    (height, width), (down, across) = convolution.kernel_size, convolution.stride
    patches = images.unfold(2, height, down).unfold(3, width, across).movedim(1, 3).flatten(3)
    return linear(patches, convolution.weight.flatten(1), convolution.bias).movedim(3, 1)


def _class_tokens(transformer: Any, images: Any) -> Any:
    def attend(qkv: Any) -> Any:
        q, k, v = qkv.unflatten(0, layout.shape).permute(2, 0, 3, 1, 4)
        return scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(0, 1)

    x = images.flatten(0, 1)
    layout = torch.arange(len(x), device=x.device).view(images.shape[:2])
    return _blocks(transformer, x, attend, layout[:, 0], layout)[:, None]


def _blocks(
    transformer: Any, x: Any, attend: Callable[[Any], Any], kept: Any, seen: Any, real: Any = None
) -> Any:
    """The `kept` tokens of the output. Each attends to the `real` ones in its row of `seen`."""
    for block in transformer.resblocks:
        normed, own = block.ln_1(x), block.attn
        parts = (3, own.num_heads, -1)
        if block is transformer.resblocks[-1]:
            # A query meets the keys' weights, and the mean of the tokens meets the values'.
            weights, biases = (
                p.unflatten(0, parts) for p in (own.in_proj_weight, own.in_proj_bias)
            )
            q = torch.einsum("ne,hde->nhd", normed[kept], weights[0]) + biases[0]
            q = torch.einsum("nhd,hde->nhe", q * q.shape[-1] ** -0.5, weights[1])
            normed = normed[seen]
            means = scaled_dot_product_attention(q, normed, normed, real, scale=1)
            x, mixed = x[kept], torch.einsum("nhe,hde->nhd", means, weights[2]) + biases[2]
        else:
            mixed = attend(linear(normed, own.in_proj_weight, own.in_proj_bias).unflatten(1, parts))
        x = block.ls_1(own.out_proj(mixed.flatten(1))).add_(x)
        x = block.ls_2(block.mlp(block.ln_2(x))).add_(x)
    return x
