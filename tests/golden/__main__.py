"""Stores a new golden model and its results: `python -m tests.golden NAME KIND`.

KIND is `pooled`, `traits`, `trees` or the name of a method.
"""

import csv
import random
import sys
import tomllib
from functools import partial
from unittest.mock import patch

import numpy as np

import corater
from corater import sample
from corater.numerics.hashing import SortedHashMap, hash_pair
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import build_payloads
from corater.serialization.model_file import ModelFile
from corater.stages.concept import ConceptModel
from corater.stages.content import ContentModel
from corater.stages.encoder import EncoderOptions
from corater.stages.encoder.parameters import EncoderParameters, TuningParameters
from tests.golden import GOLDEN_DIRECTORY, write_expectations
from tests.golden.texts import GARDEN, PASSAGE, SHORT_ANSWERS
from tests.support.neural import TRAINING_ESSAY_COUNT, take_first_sentences
from tests.support.short_answers import CORRECT_ANSWER, generate_answer

TRAINING_DIRECTORY = GOLDEN_DIRECTORY / "training"


def prune_word_lists(model, texts, prompts):
    """Copy `model` without the word-list entries that `texts` never use, to keep its file small."""
    batch = TokenBatch(model.run(build_payloads(texts, None, prompts)))
    bigram_hashes = hash_pair(batch.word_hash[:-1], batch.word_hash[1:])
    used_hashes = np.concatenate([batch.word_hash, batch.lemma_hash, bigram_hashes])

    def prune_table(table):
        is_used = np.isin(table.keys, used_hashes)
        return SortedHashMap(keys=table.keys[is_used], values=table.values[is_used])

    def prune_fields(record, *field_names):
        tables = {name: prune_table(getattr(record, name)) for name in field_names}
        return record.model_copy(update=tables)

    content_model = model.file.load_part("content", ContentModel)
    concept_model = model.file.load_part("concept", ConceptModel)
    frequencies = prune_fields(content_model.screening.word_frequencies, "bigram_pmi")
    screening = content_model.screening.model_copy(update={"word_frequencies": frequencies})
    senses = prune_fields(concept_model.senses, "concepts")
    stage_models = {
        "content": content_model.model_copy(update={"screening": screening}),
        "concept": concept_model.model_copy(update={"senses": senses}),
    }
    return corater.Model(ModelFile.build(model.manifest, stage_models, base=model.file))


def list_inputs(kind):
    """Return the (prompt, text) pairs whose results are stored for a model of `kind`."""
    if kind == "pooled":
        return SHORT_ANSWERS
    if kind == "trees":
        reversals = ("is copied", "is not copied"), ("long", "short"), ("The mRNA", "The ribosome")
        texts = [generate_answer(random.Random(seed))[0] for seed in range(12)]
        texts += [CORRECT_ANSWER, "I don't know"]
        texts += [CORRECT_ANSWER.replace(old, new) for old, new in reversals]
        return [("default", text) for text in texts]
    if kind == "neural":  # few texts, since each result holds a 768-dimensional embedding
        return [(sample.PROMPT_NAME, GARDEN[index]) for index in (0, 1, 4, 6, 12, 16)]
    return [(sample.PROMPT_NAME, text) for text in GARDEN]


def train_neural_model():
    """Train with a narrow head and no tuned encoder layer, which would add 15 MB to the file."""
    essays = sample.essays()[:TRAINING_ESSAY_COUNT]
    parameters = EncoderParameters(fine_tuning=TuningParameters(layer_count=0, unit_count=4))
    with patch("corater.training.EncoderOptions", partial(EncoderOptions, parameters=parameters)):
        return corater.train(
            [take_first_sentences(essay.text) for essay in essays],
            [essay.score for essay in essays],
            method="neural",
            fine_tune=True,
            prompts={sample.PROMPT_NAME: sample.prompt()},
        )


def train_pooled_model():
    questions = tomllib.loads((TRAINING_DIRECTORY / "short-answers.toml").read_text())
    rows = [
        (name, score, text)
        for name, question in questions.items()
        for score, text in question.pop("answers")
    ]
    prompt_names, scores, texts = zip(*rows, strict=True)
    prompts = {name: corater.Prompt(**question) for name, question in questions.items()}
    return corater.train(texts, scores, prompt=prompt_names, prompts=prompts)


def train_model(kind):
    if kind == "neural":
        return train_neural_model()
    if kind == "pooled":
        return train_pooled_model()
    if kind == "trees":
        rng = random.Random(0)
        return corater.train(*zip(*(generate_answer(rng) for _ in range(160)), strict=True))
    with (TRAINING_DIRECTORY / "traits.csv").open() as file:
        trait_scores_by_id = {row.pop("id"): row for row in csv.DictReader(file)}
    essays = [essay for essay in sample.essays() if essay.id in trait_scores_by_id]
    traits = {
        trait: [int(trait_scores_by_id[essay.id][trait]) for essay in essays]
        for trait in trait_scores_by_id[essays[0].id]
    }
    return corater.train(
        [essay.text for essay in essays],
        [essay.score for essay in essays],
        prompts={sample.PROMPT_NAME: sample.prompt().model_copy(update={"passage": PASSAGE})},
        review_share=0.3,
        **({"traits": traits} if kind == "traits" else {"method": kind}),
    )


def main():
    name, kind = sys.argv[1:]
    prompts, texts = zip(*list_inputs(kind), strict=True)
    model = train_model(kind)
    if kind != "traits":  # one model keeps its whole word lists, for a later release's lookups
        model = prune_word_lists(model, texts, prompts)
    write_expectations(GOLDEN_DIRECTORY / f"{name}.json", model, texts, prompts)
    model.save(GOLDEN_DIRECTORY / f"{name}.corater")


if __name__ == "__main__":
    main()
