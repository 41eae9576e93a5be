"""The report on how closely scores follow length."""

import numpy as np
import pytest

import corater
from corater.evaluation.length import count_words
from corater.evaluation.report.layout import iter_report_sections


def test_markup_is_not_counted_as_words():
    assert count_words(['<p class="a b">One two</p><p>three</p>', ""]).tolist() == [3, 0]


def test_both_correlations_with_length_are_reported(sample_model, sample_essays):
    texts = [essay.text for essay in sample_essays[:40]]
    scores = [essay.score for essay in sample_essays[:40]]
    evaluation = corater.evaluate(scores, texts=texts, model=sample_model)
    length, word_counts = evaluation.prompts[0].length, [len(text.split()) for text in texts]
    machine_scores = sample_model.manifest.baseline.machine[:40]
    assert length.human == pytest.approx(np.corrcoef(scores, word_counts)[0, 1])
    assert length.machine == pytest.approx(np.corrcoef(machine_scores, word_counts)[0, 1])
    (section,) = iter_report_sections(evaluation)
    (table,) = (table for table in section.tables if table.title == "Reliance on length")
    assert [float(row[1]) for row in table.rows] == pytest.approx(
        [length.machine, length.human], abs=0.001
    )


def test_length_is_not_reported_without_texts():
    evaluation = corater.evaluate([1, 2, 3, 4] * 10, [1, 2, 4, 4] * 10)
    assert evaluation.prompts[0].length is None
