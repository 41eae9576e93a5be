"""The concept stage: concept vectors, word senses and thesaurus files."""

import numpy as np
import pytest
from scipy import sparse

from corater.errors import InputError
from corater.numerics.token_batch import TokenBatch
from corater.schema.payload import build_payloads
from corater.stages import discourse, parse
from corater.stages.concept.senses import WordSenses
from corater.stages.concept.thesaurus import load_roget_thesaurus, read_thesaurus
from corater.stages.concept.vectors import compute_cos_theta, compute_coverage, compute_var_ratio


def build_batch(*texts):
    payloads = parse.run(build_payloads(texts, None, "p"), parse.fit())
    return TokenBatch(discourse.run(payloads, discourse.fit()))


def lookup_concept_names(senses, text):
    batch = build_batch(text)
    concept_indices = senses.lookup_concepts(batch, batch.tag > 0)
    return [senses.names[index] if index >= 0 else None for index in concept_indices]


def test_cos_theta_and_var_ratio_match_the_papers_three_document_example():
    essay_vectors = sparse.csr_array(np.array([[2.0, 0, 1], [1, 1, 1]]))
    answer_vector = np.array([2.0, 2, 2])
    assert compute_cos_theta(essay_vectors, answer_vector) == pytest.approx([0.7746, 1], abs=5e-5)
    assert compute_var_ratio(essay_vectors, answer_vector) == pytest.approx([2 / 3, 1])


def test_var_ratio_counts_all_concepts_and_coverage_only_those_of_the_model_answer():
    essay_vectors = sparse.csr_array(np.array([[1.0, 0, 3, 1], [0, 0, 0, 0]]))
    answer_vector = np.array([2, 1, 0, 0.0])
    assert compute_var_ratio(essay_vectors, answer_vector).tolist() == [1.5, 0]
    assert compute_coverage(essay_vectors, answer_vector).tolist() == [0.5, 0]
    assert compute_cos_theta(essay_vectors, answer_vector)[1] == 0


def test_the_roget_thesaurus_has_1044_concepts():
    assert len(load_roget_thesaurus()) == 1044


@pytest.mark.parametrize(
    ("text", "expected_concept"),
    [("The river has a muddy shore.", "edge"), ("The lender has a steel vault.", "money")],
)
def test_an_ambiguous_word_maps_to_the_concept_that_the_training_essays_use(text, expected_concept):
    thesaurus = {"edge": ("bank", "shore", "river"), "money": ("bank", "vault", "lender")}
    senses = WordSenses.fit(thesaurus, build_batch(text, text), build_batch())
    assert lookup_concept_names(senses, "bank") == [expected_concept]


def test_frequent_words_and_model_answer_words_outside_the_thesaurus_become_concepts():
    training_batch = build_batch(*["We use the internet."] * 5, "We use a pager.")
    senses = WordSenses.fit({"use": ("use",)}, training_batch, build_batch("They need a modem."))
    assert lookup_concept_names(senses, "internet modem pager") == ["internet", "modem", None]


@pytest.mark.parametrize(
    "content",
    [
        b"# mine\nsize: Little, small\n\nboy: boy, male\n",
        "\ufeffsize;little;small\r\nboy;boy;male;\r\n".encode(),
        'size\t"little"\tsmall\nboy\tboy\nboy\tmale\n'.encode("utf-16"),
    ],
)
def test_a_thesaurus_file_is_read_with_any_common_delimiter_and_encoding(tmp_path, content):
    path = tmp_path / "words.txt"
    path.write_bytes(content)
    assert read_thesaurus(path) == {"size": ("little", "small"), "boy": ("boy", "male")}


def test_a_malformed_thesaurus_line_is_reported_by_line_number(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("size: little\njust some words\n")
    with pytest.raises(InputError, match="line 2"):
        read_thesaurus(path)
