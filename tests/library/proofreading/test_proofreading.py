"""Proofreading annotations. The sentences here are model-written, and none was trained on.

PyTorch is imported inside the tests, since pytest resolves lazy imports during collection.
"""

import random
import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import corater_en
from corater.numerics.hashing import SortedHashSet
from corater.proofreading import get_error_label, proofread_essay
from corater.proofreading.bilstm import TaggerWeights, load_bilstm_tagger, split_into_segments
from corater.proofreading.edits import WORD_FORM_EDITS, Edit
from corater.proofreading.features import compute_token_features
from corater.schema.payload import Tokens, build_payloads
from corater.schema.syntax import Usage
from corater.screening.word_frequencies import load_word_frequencies
from models.recipe import error_injection
from tests.support.texts import SPANISH, STRONG, WEAK


def run_proofreader(model, text):
    """Return the normalized text, and the errors, whose offsets refer to that text."""
    (payload,) = model.run(build_payloads([text], None, "garden"))
    result = proofread_essay(model.file, payload)
    return result.text.document.text, result.errors


def find_errors(model, text):
    _, errors = run_proofreader(model, text)
    return errors


def apply_corrections(model, text):
    text, errors = run_proofreader(model, text)
    for error in reversed(errors):
        if error.correction is not None:
            text = text[: error.start] + error.correction + text[error.end :]
    return " ".join(text.split())


@pytest.mark.parametrize(
    "template",
    [
        "The [gardn|garden] would be [benificial|beneficial] for us.",
        "[Becuase|Because] it rains, we stay [alot|a lot].",
        "My friend says that he [dont|doesn't] like the plan.",
        "I know that they [was|were] late and [i|I] was early.",
        "We should [goes|go] there, since it depends [of|on] us.",
        "It is [a|an] empty lot, and [their|there] is room.",
        "A garden is [more |]better [then|than] a car park.",
        "We could [of|have] asked for more [informations|information].",
        "[However|However,] the town has the [the |]money.",
        "I think [its|it's] a shame that we [cant|can't] help.",
    ],
)
def test_high_confidence_error_is_corrected(sample_model, template):
    incorrect_text, expected = (
        re.sub(r"\[(.*?)\|(.*?)]", group, template) for group in (r"\1", r"\2")
    )
    assert apply_corrections(sample_model, incorrect_text) == expected


@pytest.mark.parametrize(
    ("text", "expected_span"),
    [
        ("Many students in our town have no yard at home, they would love a garden.", ","),
        ("The lot has been empty for many years it is full of weeds and old tires.", "years"),
        ("Many students in our town have no yard at home,they would love a garden.", ","),
    ],
)
def test_run_on_is_annotated_at_the_clause_boundary(sample_model, text, expected_span):
    text, errors = run_proofreader(sample_model, text)
    assert [(error.kind, text[error.start : error.end], error.correction) for error in errors] == [
        ("run_on", expected_span, None)
    ]


def test_correct_prose_and_other_languages_get_no_high_confidence_error(sample_model):
    assert not [error for error in find_errors(sample_model, STRONG) if error.sure]
    assert not find_errors(sample_model, SPANISH)
    assert not find_errors(sample_model, "My neighbour Oluwaseun Adeyemi likes the colour green.")


def test_unknown_word_without_a_likely_correction_is_a_low_confidence_error(sample_model):
    (error,) = find_errors(sample_model, "We could grow some zqarvix in the garden.")
    assert (error.kind, error.correction, error.sure) == ("spelling", None, False)


def test_lowercase_proper_noun_is_a_low_confidence_error(sample_model):
    text, errors = run_proofreader(
        sample_model, "The internet says that gardens are common in sweden."
    )
    assert [(error.kind, text[error.start : error.end], error.sure) for error in errors] == [
        ("capital", "sweden", False)
    ]


WORDS = st.sampled_from([*WEAK.split(), *".,?\"'(-\n", "n't", "'s", "Ana Cruz", "İ", "@CAPS1", "5"])


@given(st.lists(st.tuples(WORDS, st.sampled_from(["", " ", " "])), max_size=40))
def test_annotations_do_not_overlap_and_each_has_a_label_and_a_message(sample_model, words):
    text, errors = run_proofreader(sample_model, "".join(map("".join, words)))
    assert all(previous.end <= following.start for previous, following in pairwise(errors))
    for error in errors:
        error_text = text[error.start : error.end]
        assert error_text == error_text.strip() != "" and get_error_label(error.kind)
        assert error.message.endswith(".") and "[" not in error.message
        assert error.correction != error_text and (error.sure or error.correction is None)


def test_every_usage_kind_has_a_distinct_label():
    assert len({get_error_label(kind.name.lower()) for kind in Usage}) == len(Usage)


@given(st.lists(st.integers(1, 400), min_size=1, max_size=5))
def test_every_token_is_in_one_segment_of_bounded_length(sentence_lengths):
    sentence_ends = np.cumsum(sentence_lengths).tolist()
    spans = split_into_segments([0, *sentence_ends[:-1]], sentence_ends[-1])
    assert [index for span in spans for index in range(*span)] == list(range(sentence_ends[-1]))
    assert max(end - start for start, end in spans) <= 120


def test_edit_label_of_a_synthetic_error_restores_the_original_word():
    words = re.split(" ", "She has written many letters because they are easily lost .")
    sentence = list(map(error_injection.Token, words, "pzhjsipuah.", strict=True))
    restored_words = {
        WORD_FORM_EDITS[token.edit](token.word)
        for seed in range(300)
        for token in next(error_injection.inject_errors([sentence], random.Random(seed)))
        if token.edit in WORD_FORM_EDITS and token.edit != Edit.CONFUSED
    }
    assert restored_words == {"has", "written", "letters", "are", "easily", "lost"}


def test_numpy_bilstm_matches_the_pytorch_training_network():
    import torch

    from models.recipe import networks

    words = re.findall(r"\w+|\S", "She have two dog at home, they is small. It rain.")
    features = compute_token_features(words, "pzqnin,pzj.pv.", load_word_frequencies())
    weights = np.load(corater_en.PROOFREADER_DIRECTORY / "plain.npz")
    model = networks.LstmNetwork(features.numeric_features.shape[1]).eval()
    model.load_state_dict({name: torch.tensor(weights[name]) for name in model.state_dict()})
    word_ids = SortedHashSet(keys=weights["vocabulary"]).find_indices(features.words) + 1
    inputs = [
        torch.from_numpy(array)
        for array in (word_ids, features.tags.astype(int), features.numeric_features)
    ]
    with torch.no_grad():
        logits = [
            model(networks.Example(*(tensor[None, span] for tensor in inputs), None, None, None))[0]
            for span in (slice(11), slice(11, None))
        ]
    expected = torch.cat(logits)[:, :-1].softmax(1).numpy()
    assert load_bilstm_tagger()(features, [0, 11]).edits == pytest.approx(expected, abs=1e-4)


def test_transformer_tagger_matches_the_pytorch_training_network():
    import torch

    from corater.proofreading.transformer import TransformerTagger, compute_word_vectors
    from models.recipe import networks, proofreader

    words = re.findall(r"\w+|\S", "She have two dog at home, they is small.")
    tokens = Tokens(words=" ".join(words), tags="pzqnin,pzj.", spaces="11111011101", sentences=(0,))
    features = compute_token_features(words, tokens.tags, load_word_frequencies())
    weights = TaggerWeights.from_package("neural")
    embedder = proofreader.load_default_embedder()
    model = networks.LoraNetwork(embedder.network, features.numeric_features.shape[1])
    model.load_state_dict(
        {name: torch.tensor(array) for name, array in weights.items()}, strict=False
    )
    word_vectors = compute_word_vectors(embedder, words, tokens.spaces, tokens.sentences)
    feature_tensor = torch.from_numpy(features.numeric_features)[None]
    vector_tensor = torch.from_numpy(word_vectors)[None]
    with torch.no_grad():
        logits = model(networks.Example(None, None, feature_tensor, vector_tensor, None, None))[0]
    probabilities = TransformerTagger(embedder, weights)(features, words, tokens).edits
    assert probabilities == pytest.approx(logits[:, :-1].softmax(1).numpy(), abs=1e-3)
    predicted_edits = probabilities[[1, 3, 6], 1:].argmax(axis=1) + 1
    assert predicted_edits.tolist() == [Edit.AGREE, Edit.PLURAL, Edit.SPLICE]
