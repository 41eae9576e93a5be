"""Detection of a short answer that contradicts the correct answers.

Such an answer has all the expected words, so its other features resemble a correct answer's. The
test is whether one small edit would make it far more probable among the correct answers: removing
a negation, replacing a word with its antonym, or swapping two terms.
"""

from typing import Self

import numpy as np
from pydantic import Field

from corater.data_files import read_data_file
from corater.numerics.hashing import SortedHashMap, hash_pair, mark_run_starts
from corater.numerics.token_batch import compute_group_means, hash_stems
from corater.schema.record import Bools, Floats, Ints, Record
from corater.screening.word_attributes import WordAttributes
from corater.stages.content.claim_words import ClaimWords, extract_claim_words


class ContradictionParameters(Record):
    """The parameters of contradiction detection.

    The defaults were chosen on the training splits of ASAP-SAS and Mohler, to detect the most
    edited answers at a fixed false positive rate.
    """

    negation_scope: int = Field(default=3, alias="scope")
    """The number of content words that a negator negates."""
    gap_weights: tuple[float, ...] = Field(default=(1, 0.5), min_length=1, max_length=8)
    """The weight of a pair of words that are adjacent, one apart, and so on."""
    max_swap_terms: int = Field(default=8, ge=2, le=20, alias="terms")
    """Swaps are tried among this many of an answer's terms."""
    lesser_term_weight: float = 1
    """A swap should improve both terms, so the smaller gain is added again with this weight."""
    one_sentence_weight: float = 0.6
    """The weight of a swap within one sentence. Such swaps more often gain by chance."""
    model_answer_weight: int = 25
    """The number of students' answers that a model answer counts as."""
    min_answer_count: int = Field(default=3, alias="fewest_users")
    """A pair in fewer answers is not stored, because it would expose one student's text."""
    pair_prior: float = 0.7
    negation_rate: float = 0.15
    negation_prior: float = 4
    """A word's negation rate is shrunk towards `negation_rate`, weighted as this many answers."""
    context_weights: tuple[float, float, float] = (1, 1, 0.5)
    """The weight of each row of `ClaimWords.contexts`, relative to the negator's scope."""
    denial_evidence: float = Field(default=20, alias="denial")
    """The extra evidence from a denial such as "it is not true that"."""


class ContradictionModel(Record):
    """Counts of the correct answers that contain each stem, context and ordered pair of stems."""

    parameters: ContradictionParameters = ContradictionParameters()
    affirmed_counts: SortedHashMap = Field(
        default_factory=SortedHashMap.create_empty, alias="affirmed"
    )
    """The counts of stems and contexts without a negation."""
    negated_counts: SortedHashMap = Field(
        default_factory=SortedHashMap.create_empty, alias="negated"
    )
    """The counts of stems and contexts with a negation."""
    pair_counts: SortedHashMap = Field(default_factory=SortedHashMap.create_empty, alias="pairs")
    antonyms: SortedHashMap = Field(default_factory=SortedHashMap.create_empty, alias="opposites")
    """Maps a stem to the antonym that the most correct answers affirm."""

    def with_answers(self, answers: WordAttributes, *, are_model_answers: bool) -> Self:
        """Return a copy with more correct answers counted.

        Args:
            answers: The correct answers to add.
            are_model_answers: If true, each answer counts `model_answer_weight` times, and rare
                pairs are stored too.
        """
        parameters, claims = self.parameters, self._extract_claims(answers)
        weight = parameters.model_answer_weight if are_model_answers else 1
        min_answer_count = 1 if are_model_answers else parameters.min_answer_count

        def add_counts(
            table: SortedHashMap, hashes: Ints, essay_index: Ints, min_count: int = 1
        ) -> SortedHashMap:
            # Each (essay, hash) is packed into one integer, so that an answer counts once.
            answer_hashes = np.unique(essay_index.astype(np.int64) << 32 | hashes).astype(np.uint32)
            keys, counts = np.unique(answer_hashes, return_counts=True)
            return table.with_added_counts(
                keys[counts >= min_count], weight * counts[counts >= min_count]
            )

        is_negated = claims.negator_index >= 0
        affirmed_counts = add_counts(
            self.affirmed_counts, claims.stem_hash[~is_negated], claims.essay_index[~is_negated]
        )
        negated_counts = add_counts(
            self.negated_counts, claims.stem_hash[is_negated], claims.essay_index[is_negated]
        )
        contexts = claims.contexts.ravel()
        context_essay = np.tile(answers.batch.essay_index, len(claims.contexts))
        has_negator = np.tile(claims.follows_negator, len(claims.contexts))
        pairs = hash_pair(claims.stem_hash[claims.pair_left], claims.stem_hash[claims.pair_right])
        pair_essay = claims.essay_index[claims.pair_left]
        return type(self)(
            parameters=parameters,
            affirmed_counts=add_counts(
                affirmed_counts,
                contexts[~has_negator],
                context_essay[~has_negator],
                min_answer_count,
            ),
            negated_counts=add_counts(
                negated_counts, contexts[has_negator], context_essay[has_negator]
            ),
            pair_counts=add_counts(self.pair_counts, pairs, pair_essay, min_answer_count),
            antonyms=self._update_antonyms(np.unique(claims.prompt_hash), affirmed_counts),
        )

    def compute_features(self, words: WordAttributes) -> dict[str, Floats]:
        """Return each edit's evidence, as a log-likelihood ratio, for each answer in `words`."""
        claims, essay_count = self._extract_claims(words), words.batch.essay_count
        pair_scores = self._score_pairs(
            claims.stem_hash[claims.pair_left], claims.stem_hash[claims.pair_right]
        )
        return {
            "negation": self._score_negations(claims, essay_count),
            "opposite_words": self._score_antonyms(claims, pair_scores, essay_count),
            "swapped_terms": self._score_swaps(claims, pair_scores, essay_count),
        }

    def _extract_claims(self, words: WordAttributes) -> ClaimWords:
        parameters = self.parameters
        return extract_claim_words(words, parameters.negation_scope, parameters.gap_weights)

    def _update_antonyms(
        self, prompt_hashes: Ints, affirmed_counts: SortedHashMap
    ) -> SortedHashMap:
        """Return `antonyms` with each listed stem's most affirmed antonym on these prompts."""
        word_hashes, antonym_hashes = (
            hash_pair(*np.meshgrid(prompt_hashes, column)).ravel() for column in _load_antonyms()
        )
        counts = affirmed_counts.get(antonym_hashes, 0)
        frequent_count = np.count_nonzero(counts >= self.parameters.min_answer_count)
        order = np.argsort(-counts, kind="stable")[:frequent_count]
        # The first entry for a key takes precedence.
        return SortedHashMap.from_items(
            np.append(word_hashes[order], self.antonyms.keys),
            np.append(antonym_hashes[order], self.antonyms.values).astype(np.uint32),
        )

    def _score_pairs(self, left_stems: Ints, right_stems: Ints) -> Floats:
        """Return the smoothed log count of each pair, in the shape of `left_stems`."""
        counts = self.pair_counts.get(hash_pair(left_stems, right_stems).ravel(), 0)
        log_counts: Floats = np.log(counts.reshape(left_stems.shape) + self.parameters.pair_prior)
        return log_counts

    def _score_negations(self, claims: ClaimWords, essay_count: int) -> Floats:
        """Return the evidence of each answer's least probable negation, plus that of its denials.

        A negation is improbable if correct answers seldom negate the words in its scope, and have
        the surrounding words without a negator.
        """
        parameters, in_scope = self.parameters, claims.negator_index >= 0

        def compute_surprisal(hashes: Ints) -> Floats:
            negated_count = self.negated_counts.get(hashes, 0)
            rate = (negated_count + parameters.negation_prior * parameters.negation_rate) / (
                negated_count + self.affirmed_counts.get(hashes, 0) + parameters.negation_prior
            )
            log_ratios: Floats = np.log(parameters.negation_rate / rate)
            return log_ratios

        negator_indices, first_indices, negation_ids = np.unique(
            claims.negator_index[in_scope], return_index=True, return_inverse=True
        )
        scope_surprisal = compute_surprisal(claims.stem_hash[in_scope])
        evidence = compute_group_means(scope_surprisal, negation_ids, len(first_indices))
        for weight, hashes in zip(parameters.context_weights, claims.contexts, strict=True):
            evidence += weight * compute_surprisal(hashes[negator_indices + 1])
        max_evidence = np.zeros(essay_count)
        np.maximum.at(max_evidence, claims.essay_index[in_scope][first_indices], evidence)
        return max_evidence + parameters.denial_evidence * claims.denial_count

    def _score_antonyms(self, claims: ClaimWords, pair_scores: Floats, essay_count: int) -> Floats:
        """Sum each answer's positive gains in pair score from replacing a word with its antonym."""
        stem_hash, left, right = claims.stem_hash, claims.pair_left, claims.pair_right
        rows = self.antonyms.find_indices(stem_hash)
        replacement = stem_hash.copy()
        replacement[rows >= 0] = self.antonyms.values[rows[rows >= 0]]
        gains = np.zeros(len(stem_hash))
        for replaced_indices, new_pairs in (
            (left, (replacement[left], stem_hash[right])),
            (right, (stem_hash[left], replacement[right])),
        ):
            pair_gains = (self._score_pairs(*new_pairs) - pair_scores) * claims.pair_weight
            gains += np.bincount(replaced_indices, pair_gains, len(stem_hash))
        return np.bincount(claims.essay_index, np.maximum(gains, 0), essay_count).astype(float)

    def _score_swaps(self, claims: ClaimWords, pair_scores: Floats, essay_count: int) -> Floats:
        """Return each answer's largest gain in pair score from swapping two of its terms.

        A swap applies either to the whole answer or to one sentence. All swaps are scored in one
        array, which `max_swap_terms` bounds.
        """
        term_count, stem_hash = self.parameters.max_swap_terms, claims.stem_hash
        term_rank = self._rank_terms(claims)
        is_term = term_rank < term_count
        term_cells = claims.essay_index[is_term], term_rank[is_term]
        term_stems = np.zeros((essay_count, term_count), np.uint32)
        term_stems[term_cells] = stem_hash[is_term]
        essay_has_term = np.zeros((essay_count, term_count), dtype=bool)
        essay_has_term[term_cells] = True

        # sentence_gains[s, i, j] is the gain in sentence s from replacing term i with term j.
        sentence_essay = claims.essay_index[mark_run_starts(claims.sentence_index)]
        sentence_gains = np.zeros((len(sentence_essay), term_count, term_count))
        for term_side, other_side, step in (
            (claims.pair_left, claims.pair_right, 1),
            (claims.pair_right, claims.pair_left, -1),
        ):
            pair_indices = np.flatnonzero(is_term[term_side])
            term_indices = term_side[pair_indices]
            other_stems = stem_hash[other_side[pair_indices], None]
            new_stems = term_stems[claims.essay_index[term_indices]]
            # A pair of the two swapped terms is reversed. Both terms count it, so it is halved.
            is_reversed = new_stems == other_stems
            new_other_stems = np.where(is_reversed, stem_hash[term_indices, None], other_stems)
            new_scores = self._score_pairs(*(new_stems, new_other_stems)[::step])
            pair_gains = (
                (new_scores - pair_scores[pair_indices, None])
                * claims.pair_weight[pair_indices, None]
                / (1 + is_reversed)
            )
            cells = claims.sentence_index[term_indices], term_rank[term_indices]
            np.add.at(sentence_gains, cells, pair_gains)
        essay_gains = np.zeros((essay_count, term_count, term_count))
        np.add.at(essay_gains, sentence_essay, sentence_gains)
        sentence_has_term = np.zeros((len(sentence_essay), term_count), dtype=bool)
        sentence_has_term[claims.sentence_index[is_term], term_rank[is_term]] = True
        max_gains = self._find_max_swap_gain(essay_gains, essay_has_term)
        max_sentence_gains = self._find_max_swap_gain(sentence_gains, sentence_has_term)
        np.maximum.at(
            max_gains, sentence_essay, max_sentence_gains * self.parameters.one_sentence_weight
        )
        return max_gains

    def _rank_terms(self, claims: ClaimWords) -> Ints:
        """Rank each answer's distinct topical stems from 0, by descending affirmed count.

        Returns each claim word's rank, or `max_swap_terms` if it is not topical or never affirmed.
        """
        stem_hash, counts = claims.stem_hash, self.affirmed_counts.get(claims.stem_hash, 0)
        indices = np.flatnonzero(claims.is_topical & (counts > 0))
        indices = indices[
            np.lexsort((stem_hash[indices], -counts[indices], claims.essay_index[indices]))
        ]
        essay_index = claims.essay_index[indices]
        term_ids = np.cumsum(mark_run_starts(essay_index) | mark_run_starts(stem_hash[indices]))
        ranks = np.full(len(stem_hash), self.parameters.max_swap_terms)
        ranks[indices] = term_ids - term_ids[np.searchsorted(essay_index, essay_index)]
        return ranks

    def _find_max_swap_gain(self, gains: Floats, has_term: Bools) -> Floats:
        """Reduce replacement `gains`, of shape (texts, terms, terms), to each text's best swap."""
        reverse_gains = gains.transpose(0, 2, 1)
        lesser_gains = np.minimum(gains, reverse_gains)
        swap_gains = gains + reverse_gains + self.parameters.lesser_term_weight * lesser_gains
        swap_gains = swap_gains * has_term[:, :, None] * has_term[:, None]
        max_gains: Floats = swap_gains.max(axis=(1, 2), initial=0)
        return max_gains


def _load_antonyms() -> tuple[Ints, Ints]:
    """Return the stems of the listed words and of their antonyms, with each pair in both orders."""
    pairs = [entry.split("/") for entry in read_data_file(__package__, "antonyms").split()]
    ordered_pairs = [*pairs, *(pair[::-1] for pair in pairs)]
    word_stems, antonym_stems = (
        hash_stems(" ".join(column).encode()) for column in zip(*ordered_pairs, strict=True)
    )
    return word_stems, antonym_stems
