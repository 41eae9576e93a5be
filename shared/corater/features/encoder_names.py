"""The names of the encoder stage's features, whose number depends on the encoder and the traits."""

from functools import cache

STRAY_RATE = "stray_rate"
_EMBEDDING_PREFIX = "embedding_"


@cache
def get_embedding_feature_names(dimension_count: int) -> tuple[str, ...]:
    """Return the feature names of an embedding with `dimension_count` dimensions."""
    return tuple(f"{_EMBEDDING_PREFIX}{index}" for index in range(dimension_count))


def get_tuned_feature_names(score_count: int) -> tuple[str, ...]:
    """Return the names of a fine-tuned encoder's `score_count` scores: holistic, then traits."""
    return tuple(f"tuned_trait_{index}" if index else "tuned_score" for index in range(score_count))


def is_embedding(name: str) -> bool:
    """Return whether the feature `name` is an embedding dimension, which is never displayed."""
    return name.startswith(_EMBEDDING_PREFIX)


def is_adjustment(name: str) -> bool:
    """Return whether the feature `name` adjusts the learner's output instead of being input."""
    return name == STRAY_RATE or name.startswith("tuned_")


def is_from_encoder(name: str) -> bool:
    """Return whether the encoder stage computes the feature `name`."""
    return is_adjustment(name) or is_embedding(name)
