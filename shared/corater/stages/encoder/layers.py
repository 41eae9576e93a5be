"""A forward pass of BERT-style layers over many packed sequences.

There is no padding or attention mask, so no time is spent on padding, and a sequence's vectors do
not depend on the other sequences.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby

import torch

BERT_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
"""The Hugging Face model types whose layers `run_layers` supports."""


def group_lengths(lengths: Iterable[int]) -> list[tuple[int, int]]:
    """Return (count, length) for each group of consecutive equal `lengths`."""
    return [(len(list(group)), length) for length, group in groupby(lengths)]


def run_layers(
    layers: Iterable[torch.nn.Module], hidden: torch.Tensor, group_shapes: Sequence[tuple[int, int]]
) -> torch.Tensor:
    """Return the hidden states after the layers.

    Only attention is computed group by group. The other operations take all tokens at once, which
    is faster for short answers.

    Args:
        layers: Transformer layers from a model of one of `BERT_MODEL_TYPES`.
        hidden: The concatenated sequences, of shape (token_count, width).
        group_shapes: The `group_lengths` of the sequences in `hidden`.
    """
    group_sizes = [count * length for count, length in group_shapes]
    for layer in layers:
        attention = layer.attention.self
        projections = (
            linear(hidden).split(group_sizes)
            for linear in (attention.query, attention.key, attention.value)
        )
        contexts = []
        for shape, *query_key_value in zip(group_shapes, *projections, strict=True):
            head_tensors = (
                tensor.view(*shape, attention.num_attention_heads, -1).transpose(1, 2)
                for tensor in query_key_value
            )
            context = torch.nn.functional.scaled_dot_product_attention(*head_tensors)
            contexts.append(context.transpose(1, 2).reshape(-1, hidden.shape[1]))
        hidden = layer.feed_forward_chunk(layer.attention.output(torch.cat(contexts), hidden))
    return hidden


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit PyTorch to one thread, so that summation order does not depend on the core count."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
