"""Train the tagger: `python -m models.recipe.train EWT_DIR`."""

import argparse
import random
import re
import shutil
import string
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import spacy
from spacy.lang.punctuation import TOKENIZER_SUFFIXES
from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example
from spacy.util import compile_suffix_regex
from thinc.api import Adam, NumpyOps, fix_random_seed, set_current_ops
from threadpoolctl import threadpool_limits

from . import treebank
from .treebank import Sentence

EMBEDDING_WIDTH = 48
TAGGER_CONFIG = {
    "label_smoothing": 0.05,
    "model": {
        "@architectures": "spacy.Tagger.v2",
        "tok2vec": {
            "@architectures": "spacy.Tok2Vec.v2",
            "embed": {
                "@architectures": "spacy.MultiHashEmbed.v2",
                "width": EMBEDDING_WIDTH,
                "attrs": ["LOWER", "PREFIX", "SUFFIX", "SHAPE"],
                "rows": [14000, 200, 3000, 500],
                "include_static_vectors": False,
            },
            "encode": {
                "@architectures": "spacy.MaxoutWindowEncoder.v2",
                "width": EMBEDDING_WIDTH,
                "depth": 3,
                "window_size": 1,
                "maxout_pieces": 2,
            },
        },
    },
}
PIPELINE_META = {
    "name": "corater",
    "version": "1.0.0",
    "description": "Penn Treebank tags for English as students type it.",
    "license": "CC BY-SA 4.0",
    "sources": [
        {
            "name": "Universal Dependencies English-EWT",
            "url": "https://github.com/UniversalDependencies/UD_English-EWT",
            "license": "CC BY-SA 4.0",
        }
    ],
}
SENTENCE_COUNT_CHOICES = (1, 1, 1, 2, 8)
"""Choices for the number of sentences in a training text."""
NOISE_PROBABILITY_CHOICES = (0.0, 0.0, 0.15, 0.4)
"""Choices for the probability of a typing error in a training text."""
WORD_DROPOUT_ALPHA = 0.5
"""A word that occurs n times is masked with probability alpha / (alpha + n)."""
BATCH_SIZE = 32
DROPOUT = 0.2
LEARNING_RATE = 0.004


def mask_rare_word(form: str, occurrence_count: int, rng: random.Random) -> str:
    """Sometimes turn a word into an unknown one with the same first letter, suffix and shape.

    Args:
        form: The word as written.
        occurrence_count: How often the treebank has the word. Rarer words are masked more often,
            but a count of 0 disables masking, since the word is already unknown.
        rng: The source of randomness.
    """
    if (
        len(form) < 5
        or not occurrence_count
        or rng.random() > WORD_DROPOUT_ALPHA / (WORD_DROPOUT_ALPHA + occurrence_count)
        or not form[1:-3].isalpha()
    ):
        return form
    middle = "".join(rng.choices(string.ascii_lowercase, k=len(form) - 4))
    return form[0] + (middle.upper() if form[1].isupper() else middle) + form[-3:]


def generate_examples(
    nlp: Language, sentences: list[Sentence], rng: random.Random
) -> Iterator[Example]:
    """Yield training texts of one or more consecutive sentences, since essays are tagged whole.

    Args:
        nlp: The pipeline whose vocabulary the examples use.
        sentences: The treebank's sentences, each of which is used once.
        rng: Draws the texts' lengths and their noise, so that each call differs.
    """
    word_counts = Counter(word.form.lower() for sentence in sentences for word in sentence)
    end = 0
    while end < len(sentences):
        start, end = end, end + rng.choice(SENTENCE_COUNT_CHOICES)
        noise_probability = rng.choice(NOISE_PROBABILITY_CHOICES)
        words = [
            word
            for sentence in sentences[start:end]
            for word in treebank.with_noise(sentence, noise_probability, rng)
        ]
        forms = [mask_rare_word(word.form, word_counts[word.form.lower()], rng) for word in words]
        gold_tags = [word.tag for word in words]
        yield Example(Doc(nlp.vocab, forms), Doc(nlp.vocab, forms, tags=gold_tags))


def compute_accuracy(nlp: Language, sentences: list[Sentence]) -> float:
    """Return the fraction of the words of `sentences` that `nlp` tags correctly."""
    docs = nlp.pipe(Doc(nlp.vocab, [word.form for word in sentence]) for sentence in sentences)
    is_correct = [
        token.tag_ == word.tag
        for doc, sentence in zip(docs, sentences, strict=True)
        for token, word in zip(doc, sentence, strict=True)
    ]
    return sum(is_correct) / len(is_correct)


def build_tokenizer() -> Any:
    """Adapt spaCy's tokenizer to EWT's conventions, for standalone use of the pipeline."""
    tokenizer: Any = spacy.blank("en").tokenizer
    punctuation_run = r"[.?!]{2,40}|-{2,80}|\*{2,80}|_{2,80}|={2,80}"
    prefixed_word = r"(?:e|non|anti|co|re|pre|post|mid)-[a-z]+"
    phone_number = r"(?:\d{3}-){1,2}\d{4}"
    whole_token = re.compile(rf"(?i)(?:{punctuation_run}|{prefixed_word}|{phone_number})$")
    tokenizer.token_match = whole_token.match
    tokenizer.suffix_search = compile_suffix_regex([punctuation_run, *TOKENIZER_SUFFIXES]).search
    return tokenizer


def train_tagger(treebank_directory: Path, output_directory: Path, epoch_count: int) -> None:
    """Train the tagger, and save it as a spaCy pipeline.

    Args:
        treebank_directory: The directory of UD English-EWT. The dev split is only for progress.
        output_directory: Receives the pipeline and the treebank's license.
        epoch_count: The number of epochs, over which the learning rate decays linearly.
    """
    set_current_ops(NumpyOps(use_blis=False))
    fix_random_seed(0)
    rng = random.Random(0)
    train_sentences = treebank.read_split(treebank_directory, "train")
    dev_sentences = treebank.read_split(treebank_directory, "dev")
    nlp = spacy.blank("en")
    nlp.add_pipe("tagger", config=TAGGER_CONFIG)
    nlp.initialize(lambda: generate_examples(nlp, train_sentences, random.Random(0)))
    optimizer = Adam(L2=0.01)
    for epoch in range(epoch_count):
        optimizer.learn_rate = LEARNING_RATE * (1 - epoch / epoch_count)
        examples = list(generate_examples(nlp, train_sentences, rng))
        rng.shuffle(examples)
        for start in range(0, len(examples), BATCH_SIZE):
            nlp.update(examples[start : start + BATCH_SIZE], drop=DROPOUT, sgd=optimizer)
        accuracy = compute_accuracy(nlp, dev_sentences)
        print(f"epoch {epoch + 1}: dev accuracy {accuracy:.4f}", flush=True)

    _save_pipeline(nlp, output_directory)
    shutil.copyfile(treebank_directory / "LICENSE.txt", output_directory / "LICENSE.txt")


def _save_pipeline(nlp: Language, output_directory: Path) -> None:
    """Save the tagger's weights in a new pipeline, whose vocabulary lacks the treebank's words."""
    pipeline = spacy.blank("en")
    pipeline.meta.update(PIPELINE_META)
    pipeline.tokenizer = build_tokenizer()
    weights = nlp.get_pipe("tagger").to_bytes(exclude=["vocab"])  # type: ignore[attr-defined]
    tagger = pipeline.add_pipe("tagger", config=TAGGER_CONFIG)
    tagger.from_bytes(weights, exclude=["vocab"])  # type: ignore[attr-defined]
    for label in nlp.pipe_labels["tagger"]:
        pipeline.vocab.strings.add(label)
    pipeline.to_disk(output_directory)


def main() -> None:
    """Train the tagger with the command line's arguments."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path, help="the directory with en_ewt-ud-train.conllu")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "corater_en/data")
    parser.add_argument("--epochs", type=int, default=40)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        train_tagger(arguments.treebank, arguments.out, arguments.epochs)


if __name__ == "__main__":
    main()
