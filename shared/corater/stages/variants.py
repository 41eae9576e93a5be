"""The two variants of an essay in which screening suspects some text.

The screened variant excludes that text, and the unscreened variant counts it. Later stages compute
features for both, so that the regression stage can tell how the text affects the score. The
unscreened variant comes first, since it usually determines the score and training uses it.
"""

from collections.abc import Sequence

import numpy as np

from corater.schema.payload import Payload
from corater.schema.record import Ints
from corater.schema.token_label import credit_suspect_tokens


def expand_variants(payloads: Sequence[Payload]) -> tuple[list[Payload], Ints]:
    """Expand `payloads` into one payload for each variant.

    Returns:
        Every essay's unscreened variant followed by the screened variants, and the indices in
        `payloads` of the essays that have a screened variant.
    """
    suspect_essay_indices = np.flatnonzero(
        [bool(payload.unscreened_features) for payload in payloads]
    )
    variants = [
        _to_unscreened(payload) if payload.unscreened_features else payload for payload in payloads
    ]
    return variants + [
        payloads[index] for index in suspect_essay_indices.tolist()
    ], suspect_essay_indices


def merge_variants(variants: Sequence[Payload], suspect_essay_indices: Ints) -> list[Payload]:
    """Invert `expand_variants`, given its results `variants` and `suspect_essay_indices`."""
    payloads = list(variants[: len(variants) - len(suspect_essay_indices)])
    for index, screened_variant in zip(
        suspect_essay_indices, variants[len(payloads) :], strict=True
    ):
        unscreened_features = payloads[index].features
        payloads[index] = screened_variant.model_copy(
            update={"unscreened_features": unscreened_features}
        )
    return payloads


def _to_unscreened(payload: Payload) -> Payload:
    token_labels = credit_suspect_tokens(payload.token_labels.encode()).decode()
    return payload.model_copy(
        update={
            "token_labels": token_labels,
            "features": payload.unscreened_features,
            "unscreened_features": {},
        }
    )
