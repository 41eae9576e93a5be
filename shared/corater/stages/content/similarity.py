"""Features of an essay's similarity to the training essays, by content vectors and by LSA."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from corater.numerics.hashing import SortedHashSet, mark_run_starts
from corater.numerics.token_batch import TokenBatch, build_count_matrix
from corater.schema import tags
from corater.schema.record import Bools, Floats, Ints, Record
from corater.schema.scale import round_and_clip
from corater.stages.content.lsa import SemanticSpace
from corater.stages.content.vectors import ContentVectorSpace, compute_adjusted_mean

_MAX_ESSAYS = 2000
"""Storing more training essays costs scoring time, and gains almost no accuracy."""
_MAX_VOCABULARY_SIZE = 100_000


class SimilarityModel(Record):
    """The training essays in two vector spaces over one vocabulary."""

    vocabulary: SortedHashSet
    """The lemmas that at least two training essays use."""
    vector_space: ContentVectorSpace = Field(alias="training")
    semantic_space: SemanticSpace = Field(alias="semantic")

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        """Bound the sizes in an untrusted model, since scoring allocates size * batch size."""
        for name, size, max_size in (
            ("vocabulary size", len(self.vocabulary), _MAX_VOCABULARY_SIZE),
            ("training essay count", len(self.vector_space.ranks), _MAX_ESSAYS),
            ("score point count", len(self.vector_space.score_points), _MAX_ESSAYS),
            ("LSA essay count", len(self.semantic_space.essay_vectors), _MAX_ESSAYS),
            ("LSA dimension count", self.semantic_space.basis.shape[1], _MAX_ESSAYS),
        ):
            if size > max_size:
                raise ValueError(f"the {name} is {size}; expected at most {max_size}")
        return self

    @classmethod
    def fit(cls, batch: TokenBatch, essay_indices: Ints, ranks: Ints, seed: int) -> Self:
        """Fit both spaces.

        Args:
            batch: The essays, with their token labels.
            essay_indices: The essays of `batch` to fit to. At most `_MAX_ESSAYS` are sampled.
            ranks: The score rank of every essay in `batch`.
            seed: The random state of the sample and of the SVD.
        """
        sample = np.sort(np.random.default_rng(seed).permutation(essay_indices)[:_MAX_ESSAYS])
        mask = (
            _mask_counted_words(batch)
            & np.isin(np.arange(batch.essay_count), sample)[batch.essay_index]
        )
        lemmas, lemma_ids = np.unique(batch.lemma_hash[mask], return_inverse=True)
        counts = build_count_matrix(
            batch.essay_index[mask], lemma_ids, (batch.essay_count, len(lemmas))
        )[sample]
        document_frequency = np.bincount(counts.indices, minlength=len(lemmas))
        in_vocabulary = document_frequency >= min(2, int(document_frequency.max(initial=0)))
        in_vocabulary &= np.cumsum(in_vocabulary) <= _MAX_VOCABULARY_SIZE
        vector_space = ContentVectorSpace.fit(counts[:, in_vocabulary], ranks[sample])
        return cls(
            vocabulary=SortedHashSet(keys=lemmas[in_vocabulary]),
            vector_space=vector_space,
            semantic_space=SemanticSpace.fit(counts[:, in_vocabulary], vector_space.idf, seed),
        )

    def compute_features(self, batch: TokenBatch) -> dict[str, Floats]:
        """Return the similarity features of each essay in `batch`, by name."""
        space, vocabulary_size = self.vector_space, len(self.vocabulary)
        word_indices = np.flatnonzero(_mask_counted_words(batch))
        columns = self.vocabulary.find_indices(batch.lemma_hash[word_indices])
        essay_index = batch.essay_index[word_indices]
        starts_argument = mark_run_starts(batch.argument_index[word_indices])
        essay_counts = build_count_matrix(
            essay_index, columns, (batch.essay_count, vocabulary_size)
        )
        argument_counts = build_count_matrix(
            np.cumsum(starts_argument) - 1, columns, (int(starts_argument.sum()), vocabulary_size)
        )

        vectors = space.transform_counts(essay_counts)
        essay_scores = space.score_by_essay(vectors)
        argument_ranks = space.find_nearest_score_point(space.transform_counts(argument_counts))
        argument_scores = compute_adjusted_mean(
            argument_ranks, essay_index[starts_argument], batch.essay_count
        )
        lsa_score, lsa_norm = self.semantic_space.score_texts(essay_counts, space.ranks)
        cosines = vectors @ space.supervectors
        # A fold may lack a rare score point, so the cosines are reduced to their slope on score.
        contrast = space.score_points - space.score_points.mean()
        slope = (cosines * contrast).sum(axis=1) / max(np.abs(contrast).sum(), 1)
        max_rank = int(space.score_points[-1])
        return {
            "score_by_essay": round_and_clip(essay_scores, 1, max_rank).astype(float),
            "score_by_argument": round_and_clip(argument_scores, 1, max_rank).astype(float),
            "neighbour_score": essay_scores,
            "typicality": cosines.max(axis=1),
            "score_lean": slope,
            "lsa_score": lsa_score,
            "lsa_length": lsa_norm,
        }


def _mask_counted_words(batch: TokenBatch) -> Bools:
    return batch.is_counted & batch.match_tags(tags.WORD)
