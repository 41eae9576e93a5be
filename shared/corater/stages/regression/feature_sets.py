"""Selects the features that each method's learner uses, from the registry of features."""

from corater.features.registry import get_feature, list_features
from corater.serialization.manifest import Method

type Families = dict[str, tuple[str, ...]]
"""Feature names by family, in the order of the learner's columns."""

TREE_SCORE = "tree_score"

_FITTED_FAMILIES = frozenset({"content", "concepts", "n-grams", "encoder"})
_FITTED_FEATURES = frozenset({"distinct_long_words", "word_order", "odd_order"})


def is_fitted_to_essays(name: str) -> bool:
    """Return whether the feature `name` is computed from a model's own training essays."""
    return get_feature(name).family in _FITTED_FAMILIES or name in _FITTED_FEATURES


def is_transferable(name: str) -> bool:
    """Return whether the feature `name` measures quality in the same way in every model."""
    return not (is_fitted_to_essays(name) or get_feature(name).detects_padding)


def select_feature_families(
    method: Method,
    *,
    pooled: bool,
    trait_count: int,
    has_trees: bool = False,
    encoder_features: tuple[str, ...] = (),
) -> Families:
    """Return the inputs of a new model's learner.

    Args:
        method: The scoring method.
        pooled: Whether the model serves many prompts.
        trait_count: The number of traits. The ensemble has an n-gram score for each.
        has_trees: Whether the content stage fitted boosted trees, as it does for short answers.
        encoder_features: The encoder stage's features. They come last, as the kernel requires.
    """
    registered_method = Method.ENSEMBLE if method.is_ensemble else method
    # For the concept method, the "concepts" family precedes the supplementary syntactic features.
    families: Families = {"concepts": ()} if method is Method.CONCEPT else {}
    for feature in list_features():
        if registered_method in feature.methods:
            families[feature.family] = (*families.get(feature.family, ()), feature.name)
    if method.is_ensemble:
        families["n-grams"] += tuple(f"ngram_trait_{index + 1}" for index in range(trait_count))
        if has_trees:
            families["n-grams"] += (TREE_SCORE,)
        if pooled:
            # Similarity to the training essays would favour the prompts seen in training.
            del families["content"]
    if method is Method.NEURAL:
        families["encoder"] = encoder_features
    return families
