"""Trains the two models that score what passes the screen: an SVM and a word-pair regression."""

from functools import partial
from random import Random
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from corater.referrals.welfare.classifier import (
    PAIR_BUCKET_BITS,
    compute_rbf_kernel,
    hash_word_pairs,
    to_centered_unit_vectors,
)
from corater.referrals.welfare.encoder import SentenceEncoder

from .encoder import quantize_rows
from .examples import TrainingCorpus
from .screen import score_sentence

SVM_C = 2
PAIR_MODEL_C = 20
SUPPORT_VECTOR_STEP_IN_STDS = 1.0
PAIR_WEIGHT_STEP_IN_STDS = 0.5

# How many negative examples of each kind are added to the hard negatives.
FIRST_PERSON_COUNT = 1100
WINDOW_COUNT = 800
OTHER_PERSON_COUNT = 1000
PAIR_MODEL_SPLICE_COUNT = 4000

SVM_CANDIDATE_SPLICE_COUNT = 30_000
SVM_SPLICE_RANKS = slice(40, 940)
"""The SVM is trained on the splices that the screen scores highest, except for the very highest,
which may be disclosures by accident."""


def train_svm(
    encoder: SentenceEncoder, corpus: TrainingCorpus, screen_arrays: dict[str, Any]
) -> dict[str, Any]:
    """Train an RBF support vector machine on sentence embeddings, and return its arrays.

    Args:
        encoder: Embeds the sentences.
        corpus: The training sentences.
        screen_arrays: The result of `train_screen`, which selects the hardest splices.
    """
    rng = Random(0)
    splices = [corpus.sample_spliced_negative(rng) for _ in range(SVM_CANDIDATE_SPLICE_COUNT)]
    splices.sort(key=partial(score_sentence, screen_arrays), reverse=True)
    sentences = [
        *(word_ids for word_ids, _ in corpus.disclosures),
        *corpus.hard_negatives,
        *(corpus.sample_window_negative(rng) for _ in range(WINDOW_COUNT)),
        *splices[SVM_SPLICE_RANKS],
        *rng.sample(corpus.first_person_negatives, FIRST_PERSON_COUNT),
    ]
    is_disclosure = np.arange(len(sentences)) < len(corpus.disclosures)
    embeddings = np.array(list(map(encoder.embed_sentence, sentences)))
    center = embeddings[-FIRST_PERSON_COUNT:].mean(axis=0)
    unit_vectors = to_centered_unit_vectors(embeddings, center)
    kernel = compute_rbf_kernel(unit_vectors, unit_vectors)
    svm = SVC(C=SVM_C, kernel="precomputed").fit(kernel, is_disclosure)
    support_vectors, steps = quantize_rows(unit_vectors[svm.support_], SUPPORT_VECTOR_STEP_IN_STDS)
    return {
        "centre": center,
        "support": support_vectors,
        "support_step": steps,
        "duals": svm.dual_coef_[0].astype(np.float32),
        "intercept": svm.intercept_[0],
    }


def train_word_pair_model(corpus: TrainingCorpus) -> dict[str, Any]:
    """Train a logistic regression on the hashed word pairs of `corpus`, and return its arrays.

    The features are scaled by inverse document frequency, which is then folded into the weights.
    """
    rng = Random(0)
    disclosures = [word_ids for word_ids, _ in corpus.disclosures]
    positives = [
        *disclosures,
        *(corpus.augment_sentence(word_ids, rng) for word_ids in disclosures),
    ]
    negatives = [
        *corpus.hard_negatives,
        *(corpus.augment_sentence(word_ids, rng) for word_ids in corpus.hard_negatives),
        *corpus.first_person_negatives,
        *(corpus.sample_window_negative(rng) for _ in range(WINDOW_COUNT)),
        *(corpus.sample_spliced_negative(rng) for _ in range(PAIR_MODEL_SPLICE_COUNT)),
        *(corpus.sample_other_person_negative(rng) for _ in range(OTHER_PERSON_COUNT)),
    ]
    buckets_by_sentence = list(map(hash_word_pairs, [*positives, *negatives]))
    sentence_count, bucket_count = len(buckets_by_sentence), 2**PAIR_BUCKET_BITS
    pair_counts = np.array(list(map(len, buckets_by_sentence)))
    buckets = np.concatenate(buckets_by_sentence)
    idf = 1 + np.log(sentence_count / (1 + np.bincount(buckets, minlength=bucket_count)))
    idf /= np.sqrt(np.mean(idf[buckets] ** 2))
    values = idf[buckets] * np.repeat(pair_counts**-0.5, pair_counts)
    features = sparse.csr_matrix(
        (values, buckets, [0, *np.cumsum(pair_counts)]), (sentence_count, bucket_count)
    )
    is_disclosure = np.arange(sentence_count) < len(positives)
    regression = LogisticRegression(C=PAIR_MODEL_C, solver="liblinear", random_state=0)
    regression.fit(features, is_disclosure)
    weights, step = quantize_rows(regression.coef_[0] * idf, PAIR_WEIGHT_STEP_IN_STDS)
    return {"pair_weights": weights, "pair_step": step, "pair_bias": regression.intercept_[0]}
