"""The packaged tagger, against spaCy's own run of the same pipeline."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import corater_en
from corater import sample
from corater.stages.parse import tagger
from corater.stages.parse.spacy_hashes import compute_feature_ids, hash_to_row_keys
from corater.stages.parse.spacy_tagger import Doc, load_pipeline_tagger, spacy

ATTRIBUTES = ["LOWER", "PREFIX", "SUFFIX", "SHAPE"]


@pytest.fixture(scope="module")
def nlp():
    return spacy.load(corater_en.PIPELINE_DIRECTORY, exclude=["tokenizer"])


def assert_feature_ids_match(nlp, words):
    expected = Doc(nlp.vocab, words).to_array(ATTRIBUTES).tolist()
    assert [list(compute_feature_ids(word)) for word in words] == expected


@given(word=st.text(min_size=1, max_size=30))
@example(word="Aa1-" * 25)
@example(word="x" * 99)
def test_feature_ids_match_spacy(nlp, word):
    assert_feature_ids_match(nlp, [word])


def test_feature_ids_match_spacy_for_its_reserved_strings(nlp):
    symbols = list(filter(None, spacy.symbols.IDS))
    assert_feature_ids_match(nlp, symbols + [f"a{symbol}" for symbol in symbols])


def test_row_keys_match_thinc(nlp):
    feature_ids = np.random.default_rng(0).integers(2**64, size=(50, 2), dtype=np.uint64)
    keys = hash_to_row_keys(feature_ids, np.array([8, 11], np.uint64))
    compute_keys = nlp.get_pipe("tagger").model.ops.hash
    assert keys[:, 0].tolist() == compute_keys(feature_ids[:, 0].copy(), 8).tolist()
    assert keys[:, 1].tolist() == compute_keys(feature_ids[:, 1].copy(), 11).tolist()


def test_tags_match_spacy_across_block_boundaries(monkeypatch):
    texts = [essay.text.replace(".", " .").split() for essay in sample.essays()][:20]
    texts += [[], ["Yes"]]
    expected = load_pipeline_tagger(corater_en.PIPELINE_DIRECTORY)(texts)
    assert tagger.PackagedTagger()(texts) == expected
    monkeypatch.setattr(tagger, "_BLOCK_TOKENS", 20)
    assert max(map(len, texts)) > 40
    assert tagger.PackagedTagger()(texts) == expected
