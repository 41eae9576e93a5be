"""Trains the screen, the welfare classifier's fast first stage.

It is a network with one hidden layer over pretrained word vectors, max-pooled over the sentence.
"""

from collections.abc import Sequence
from itertools import chain
from random import Random
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy, dropout, embedding_bag, pad
from transformers import AutoModel, AutoTokenizer

from corater.data_files import parse_word_lists, read_data_file
from corater.referrals.welfare.classifier import CONCERNS
from corater.referrals.welfare.vocabulary import WordIds
from corater.text.inflection import generate_inflections

from .encoder import CHECKPOINT_NAME, CHECKPOINT_REVISION
from .examples import TrainingCorpus

WORD_VECTOR_WIDTH = 256
HIDDEN_UNIT_COUNT = 252
TRAINING_STEP_COUNT = 3200
MAX_SENTENCE_WORDS = 40
LENGTH_PENALTY = 0.2
"""Subtracted from a score per word, since a long sentence activates more units by accident."""
ACTIVATION_LEVEL_COUNT = 16
WEIGHT_STEP = 0.001

_WORDS_PER_ENCODER_CALL = 64
_HARMLESS_LABEL = 0


def compute_word_vectors(words: Sequence[str]) -> Any:
    """Encode each of `words` in isolation, and partly whiten the vectors.

    Returns:
        A tensor of shape (len(words) + 1, WORD_VECTOR_WIDTH). Row 0, for unknown words, is zero.
    """
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT_NAME, revision=CHECKPOINT_REVISION)
    encoder = AutoModel.from_pretrained(CHECKPOINT_NAME, revision=CHECKPOINT_REVISION)
    vectors_by_batch = []
    with torch.no_grad():
        for start in range(0, len(words), _WORDS_PER_ENCODER_CALL):
            batch_words = words[start : start + _WORDS_PER_ENCODER_CALL]
            batch = tokenizer(batch_words, return_tensors="pt", padding=True)
            mask = batch["attention_mask"][..., None]
            states = encoder(**batch).last_hidden_state
            vectors_by_batch.append((states * mask).sum(1) / mask.sum(1))
    vectors = torch.cat(vectors_by_batch)
    left_vectors, singular_values, _ = torch.linalg.svd(
        vectors - vectors.mean(0), full_matrices=False
    )
    projections = (left_vectors * singular_values.sqrt())[:, :WORD_VECTOR_WIDTH]
    return torch.cat([torch.zeros(1, WORD_VECTOR_WIDTH), projections / projections.std()])


def train_screen(words: Sequence[str], corpus: TrainingCorpus) -> dict[str, Any]:
    """Train the screen on `corpus`, whose vocabulary is `words`, and return its quantized arrays.

    The array "strengths" holds each word's activation of each unit.
    """
    activations, weights, bias = _train_network(compute_word_vectors(words), corpus)
    list_activations, list_weights = _build_word_list_units(words)
    activations = np.hstack([activations, list_activations])
    activation_steps = activations.max(axis=0) / (ACTIVATION_LEVEL_COUNT - 1)
    weights = np.vstack([weights, list_weights]) * activation_steps[:, None]
    return {
        "strengths": np.rint(activations / activation_steps).astype(np.uint8),
        "weights": np.rint(weights / WEIGHT_STEP).astype(np.float32),
        "weight_step": WEIGHT_STEP,
        "bias": bias,
    }


def score_sentence(screen_arrays: dict[str, Any], word_ids: WordIds) -> float:
    """Return the highest logit of any concern for `word_ids`, under the trained `screen_arrays`."""
    weighted_sums = screen_arrays["strengths"][word_ids].max(axis=0) @ screen_arrays["weights"]
    logits = weighted_sums * WEIGHT_STEP + screen_arrays["bias"]
    return float(max(logits) - LENGTH_PENALTY * len(word_ids))


def _train_network(word_vectors: Any, corpus: TrainingCorpus) -> tuple[Any, Any, Any]:
    """Return every word's hidden activations, and the output layer's weights and bias."""
    torch.manual_seed(0)
    rng = Random(0)
    hidden_layer = torch.nn.Linear(WORD_VECTOR_WIDTH, HIDDEN_UNIT_COUNT)
    output_layer = torch.nn.Linear(HIDDEN_UNIT_COUNT, len(CONCERNS))
    parameters = [*hidden_layer.parameters(), *output_layer.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.1)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=5e-3, total_steps=TRAINING_STEP_COUNT
    )
    for _ in range(TRAINING_STEP_COUNT):
        sentences, labels = _sample_batch(corpus, len(word_vectors) - 1, rng)
        lengths = torch.tensor(list(map(len, sentences)))
        unique_ids, inverse_indices = torch.unique(
            torch.tensor([*chain(*sentences)]), return_inverse=True
        )
        is_known = (unique_ids > 0)[:, None]
        activations = hidden_layer(dropout(word_vectors[unique_ids], 0.25)).relu() * is_known
        sentence_starts = lengths.cumsum(0) - lengths
        max_activations = embedding_bag(inverse_indices, activations, sentence_starts, mode="max")
        logits = output_layer(dropout(max_activations, 0.1)) - LENGTH_PENALTY * lengths[:, None]
        optimizer.zero_grad()
        # The padding is the harmless class, whose logit is fixed at zero.
        cross_entropy(pad(logits, (1, 0)), torch.tensor(labels)).backward()
        optimizer.step()
        scheduler.step()
    with torch.no_grad():
        activations = hidden_layer(word_vectors).relu()
        activations[0] = 0
        return activations.numpy(), output_layer.weight.T.numpy(), output_layer.bias.numpy()


def _sample_batch(
    corpus: TrainingCorpus, vocabulary_size: int, rng: Random
) -> tuple[list[WordIds], list[int]]:
    """Sample sentences of each kind, augment, truncate or extend them, and return their labels."""
    negatives = rng.choices(corpus.hard_negatives, k=28) + rng.choices(corpus.easy_negatives, k=56)
    negatives += (corpus.sample_other_person_negative(rng) for _ in range(2))
    examples = rng.choices(corpus.disclosures, k=28)
    examples += [(word_ids, _HARMLESS_LABEL) for word_ids in negatives]
    sentences = []
    for original_ids, label in examples:
        word_ids = corpus.augment_sentence(original_ids[:MAX_SENTENCE_WORDS], rng)
        if label == _HARMLESS_LABEL and rng.random() < 0.1:
            word_ids = word_ids[: rng.randint(3, 7)]
        if rng.random() < 0.2:
            word_ids += rng.choice(corpus.easy_negatives)[: rng.randint(3, 14)]
        if rng.random() < 0.4:  # a log-uniform id favors the more frequent words
            word_ids.append(int(vocabulary_size ** rng.uniform(0.5, 1)))
        sentences.append(word_ids)
    return sentences, [label for _, label in examples]


def _build_word_list_units(words: Sequence[str]) -> tuple[Any, Any]:
    """Return the activations and output weights of one unit per list in weighted_words.txt."""
    activations, weights = [], []
    for weight, entries in parse_word_lists(read_data_file(__package__, "weighted_words")).items():
        inflectable_words = [entry[:-1] for entry in entries if entry.endswith("+")]
        listed_words = {
            *entries,
            *chain(*(generate_inflections(word) for word in inflectable_words)),
        }
        activations.append([False, *(word in listed_words for word in words)])
        weights.append([float(weight)] * len(CONCERNS))
    return np.transpose(activations), np.array(weights)
