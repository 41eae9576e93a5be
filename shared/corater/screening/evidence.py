"""Detection of text that is copied, repeated, stuffed with keywords, or gibberish.

Each token gives evidence for or against each label, roughly a log-likelihood ratio. A Viterbi path
then labels whole segments, so an isolated sentence needs strong evidence, while a long span of
padding needs little from each of its sentences.
"""

from collections.abc import Mapping

import numpy as np

from corater.numerics.hashing import hash_ngrams, hash_pair
from corater.numerics.token_batch import TokenBatch
from corater.schema import tags
from corater.schema.record import Bools, Ints
from corater.schema.token_label import TokenLabel
from corater.screening.off_topic import TopicEvidence
from corater.screening.parameters import ScreeningParameters
from corater.screening.prompt_hashes import PromptHashes, find_prompt_words, match_prompt_hashes
from corater.screening.prompt_statistics import PromptStatistics
from corater.screening.segments import Segments
from corater.screening.word_attributes import RARE_WORD_ZIPF, WordAttributes, to_topical_probability


class ScreeningEvidence:
    """The evidence for each label in a batch. Each array has an entry for each token."""

    def __init__(
        self,
        words: WordAttributes,
        statistics: PromptStatistics,
        prompt_hashes: Mapping[str, PromptHashes],
        parameters: ScreeningParameters,
    ) -> None:
        """Compute all of the evidence.

        Args:
            words: The batch, with its dictionary attributes.
            statistics: The training essays' statistics, with which the batch is compared.
            prompt_hashes: The hashed texts of each prompt in the batch, by name.
            parameters: The evidence weights and limits.
        """
        self.words, self.statistics = words, statistics
        self.prompt_hashes, self.parameters = prompt_hashes, parameters
        batch = words.batch
        self.segments = Segments(batch, parameters.segmentation)
        self.is_prompt_word = find_prompt_words(words, prompt_hashes)
        self.word_order_pmi = statistics.compute_word_order_pmi(words)
        self.likelihoods = statistics.bigrams.compute_likelihoods(words, parameters.smoothing)
        self.is_unknown = statistics.find_unknown_words(words) & ~self.is_prompt_word
        self.keyness = statistics.get_keyness(words)
        self.keyness[self.is_prompt_word] = np.maximum(
            self.keyness[self.is_prompt_word], parameters.off_topic.prompt_word_keyness
        )
        self.is_topical = words.is_topical & ~self.is_unknown
        self.is_function_word = words.is_word & ~self.is_topical & (words.zipf > 0)
        self.previous_function_word_use = batch.find_previous_occurrences(
            batch.word_hash, self.is_function_word
        )
        """For a function word: the index of its previous use in the essay. Otherwise -1."""
        self.is_rare = (
            words.is_alphabetic
            & (words.zipf > 0)
            & (words.zipf < RARE_WORD_ZIPF)
            & (self.keyness < 0)
        )
        """Rare in English, and rarer still in essays on the prompt."""
        self.topical_probability = np.exp(self.keyness) * to_topical_probability(
            np.maximum(words.zipf, parameters.off_topic.unknown_word_zipf)
        )
        """A topical word's probability among the topical words of essays on the prompt."""

        self.is_non_conjunct_word = words.is_word & ~batch.is_conjunct
        in_prompt_ngram, in_shared_ngram = self._find_borrowed_ngrams()
        is_borrowed = in_prompt_ngram | in_shared_ngram
        self.borrowing_evidence = (
            np.where(is_borrowed, *parameters.copying.reworded) * self.is_non_conjunct_word
        )
        self.is_reworded = self.segments.flag_tokens(self.borrowing_evidence)
        is_verbatim, is_paraphrased = self._find_copied_text(is_borrowed)
        # Each word from the prompt adds 1 to its segment, and each other borrowed word adds -1.
        is_mostly_prompt = self.segments.broadcast_sums(in_prompt_ngram * 2.0 - is_borrowed) > 0
        self.label_masks = {
            TokenLabel.PROMPT_TEXT: is_verbatim & is_mostly_prompt,
            TokenLabel.COPIED: is_verbatim | is_paraphrased,
            TokenLabel.DUPLICATE: self.segments.find_duplicates(
                batch.word_hash * self.is_non_conjunct_word
            ),
            TokenLabel.REPEATED: self._find_repeated_text(),
            TokenLabel.STUFFED: self._find_stuffed_text(),
            TokenLabel.GIBBERISH: self._find_gibberish(),
        }
        """The tokens that qualify for each label, in order of precedence."""
        is_scored = self.is_topical & ~np.any(list(self.label_masks.values()), axis=0)
        self.topic = TopicEvidence(
            words, self.segments, is_scored, self.keyness, self.topical_probability, parameters
        )

    def _find_borrowed_ngrams(self) -> tuple[Bools, Bools]:
        """Return masks of the n-grams in the prompt's texts, and of the essays' shared n-grams."""
        batch, copying = self.words.batch, self.parameters.copying
        word_indices = np.flatnonzero(self.words.is_word)
        word_hashes = batch.word_hash[word_indices]
        ngrams = hash_ngrams(word_hashes, copying.source_ngram_length)
        starts_prompt_ngram = match_prompt_hashes(
            self.prompt_hashes,
            lambda prompt: prompt.ngrams,
            batch,
            ngrams,
            word_indices[: len(ngrams)],
        )
        # If a prompt has no passage, text that several training essays share substitutes for it.
        # Short answers are exempt, because correct answers are legitimately similar.
        uses_shared_ngrams = np.array(
            [not len(self.prompt_hashes[payload.prompt].passage) for payload in batch.payloads]
        )
        uses_shared_ngrams &= not self.statistics.has_short_answers(self.parameters)
        starts_shared_ngram = self.statistics.shared_ngrams.contains(
            hash_ngrams(word_hashes, copying.shared_ngram_length)
        )
        return (
            _mask_ngrams(batch, word_indices, starts_prompt_ngram, copying.source_ngram_length),
            _mask_ngrams(batch, word_indices, starts_shared_ngram, copying.shared_ngram_length)
            & uses_shared_ngrams[batch.essay_index],
        )

    def _find_copied_text(self, is_borrowed: Bools) -> tuple[Bools, Bools]:
        """Return masks of the text that is copied verbatim, and of the text that is paraphrased."""
        batch, copying = self.words.batch, self.parameters.copying
        is_word = self.is_non_conjunct_word
        is_verbatim = self.segments.flag_tokens(
            np.where(is_borrowed, *copying.verbatim) * is_word, copying.verbatim_switch_cost
        )
        if not (is_verbatim.any() or self.is_reworded.any()):
            return is_verbatim, self.is_reworded
        span_words, starts_essay, ends_essay = self.segments.measure_spans(is_verbatim, is_word)
        # A short verbatim span between original text is a quotation.
        is_verbatim &= (span_words > copying.max_quotation_words) | starts_essay | ends_essay
        # Unlike a close summary, a paraphrased passage is appended to a complete answer.
        span_words, _, ends_essay = self.segments.measure_spans(self.is_reworded, is_word)
        has_answer = (
            batch.count_per_essay(is_word & ~self.is_reworded) >= copying.min_original_words
        )
        is_long_ending = ends_essay & (span_words > copying.max_summary_words)
        return is_verbatim, self.is_reworded & is_long_ending & has_answer[batch.essay_index]

    def _find_repeated_text(self) -> Bools:
        batch, repetition = self.words.batch, self.parameters.repetition
        is_word = self.is_non_conjunct_word
        is_reused = _find_reused_tokens(self.words, repetition.ngram_length)
        is_loose_repeat, is_close_repeat = (
            self.segments.flag_tokens(np.where(is_reused, *weights) * is_word)
            for weights in (repetition.loose, repetition.close)
        )
        exceeds_limit = (
            batch.compute_essay_means(is_loose_repeat, is_word) > repetition.max_restated_fraction
        )
        is_repeated: Bools = is_close_repeat | (is_loose_repeat & exceeds_limit[batch.essay_index])
        return is_repeated

    def _find_stuffed_text(self) -> Bools:
        """Return a mask of lists of keywords or conjuncts, and of spans of rare words."""
        words, stuffing = self.words, self.parameters.stuffing
        is_content = words.batch.match_tags(tags.CONTENT) & (
            words.zipf < stuffing.function_word_zipf
        )
        keyword_evidence = np.where(is_content, *stuffing.content_word)
        list_evidence = np.where(
            words.batch.is_conjunct, stuffing.conjunct_evidence, keyword_evidence
        )
        rare_evidence = np.where(self.is_rare, *stuffing.rare_word)
        in_list = self.segments.flag_tokens(list_evidence * words.is_alphabetic)
        return in_list | self.segments.flag_tokens(rare_evidence * words.is_alphabetic)

    def _find_gibberish(self) -> Bools:
        """Return a mask of improbable word order, and of spans of words that are not English."""
        words, gibberish = self.words, self.parameters.gibberish
        order_evidence = (
            -gibberish.word_order_weight * self.word_order_pmi
            - gibberish.word_pair_weight * words.pmi
        )
        unknown_evidence = np.where(self.is_unknown | words.is_foreign, *gibberish.unknown_word)
        is_disordered = self.segments.flag_tokens(order_evidence)
        return is_disordered | self.segments.flag_tokens(unknown_evidence * words.is_alphabetic)


def _mask_ngrams(
    batch: TokenBatch, token_indices: Ints, is_start: Bools, ngram_length: int
) -> Bools:
    """Mask each n-gram of `token_indices` that begins at `is_start` and lies within one essay."""
    (starts,) = is_start.nonzero()
    first_tokens, last_tokens = token_indices[starts], token_indices[starts + ngram_length - 1]
    is_within_essay = batch.essay_index[first_tokens] == batch.essay_index[last_tokens]
    return batch.mask_spans(first_tokens[is_within_essay], last_tokens[is_within_essay] + 1)


def _find_reused_tokens(words: WordAttributes, ngram_length: int) -> Bools:
    """Mask each n-gram, and each nearby pair of topical words, that occurs earlier in its essay."""
    batch = words.batch
    hashes = np.zeros(len(batch), np.uint32)
    word_indices = np.flatnonzero(words.is_word & ~batch.is_conjunct)
    ngram_starts = word_indices[: 1 - ngram_length]
    hashes[ngram_starts] = hash_ngrams(batch.lemma_hash[word_indices], ngram_length)
    is_repeat = batch.find_previous_occurrences(hashes, ngram_starts)[ngram_starts] >= 0
    is_reused = _mask_ngrams(batch, word_indices, is_repeat, ngram_length)
    topical_indices = np.flatnonzero(words.is_topical)
    for gap in (1, 2):
        left, right = topical_indices[:-gap], topical_indices[gap:]
        is_within_essay = batch.essay_index[left] == batch.essay_index[right]
        left, right = left[is_within_essay], right[is_within_essay]
        hashes[left] = hash_pair(batch.stem_hash[left], batch.stem_hash[right])
        is_repeat = batch.find_previous_occurrences(hashes, left)[left] >= 0
        is_reused[left[is_repeat]] = is_reused[right[is_repeat]] = True
    return is_reused
