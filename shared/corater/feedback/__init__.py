"""Feedback that a student can act on.

Every comment is a template that quotes the student's sentences. Feedback never shows a score that
is not final, an advisory or a referral.
"""

from corater.explanation.concepts import find_key_concepts
from corater.feedback.records import Feedback, FeedbackTraitScore
from corater.feedback.sentences import annotate_sentences
from corater.feedback.steps import select_next_steps
from corater.feedback.strengths import select_strengths
from corater.proofreading import proofread_essay
from corater.referrals import check_unscored_text
from corater.schema.outcome import Outcome
from corater.schema.payload import Payload
from corater.schema.referral import ALL_CHECKS
from corater.schema.stage import Stage
from corater.serialization.model_file import ModelFile
from corater.stages import regression

__all__ = ["Feedback", "build_feedback"]

_MIN_MEAN_PARAGRAPHS = 1.5
"""Paragraphs are expected only if the training essays average this many developed paragraphs.

A lower mean indicates short answers, or training data that lost its paragraph breaks."""


def build_feedback(model_file: ModelFile, payload: Payload, outcome: Outcome) -> Feedback:
    """Build the feedback on one essay.

    Args:
        model_file: The model that scored the essay.
        payload: The essay after all of the model's stages.
        outcome: The essay's current outcome. Without a machine score, or with a condition code,
            the feedback has no comments.
    """
    manifest, proofreading = model_file.manifest, proofread_essay(model_file, payload)
    written_text = proofreading.text.document.text
    is_answer = outcome.machine_score is not None and not outcome.condition_code
    sentences = annotate_sentences(payload, proofreading) if is_answer else []
    if check_unscored_text(written_text, ALL_CHECKS):
        # Omit sentences that raise a welfare referral: they must be neither praised nor corrected.
        sentences = [
            sentence for sentence in sentences if not check_unscored_text(sentence.text, ALL_CHECKS)
        ]
    feature_set = model_file.load_part(Stage.REGRESSION, regression.RegressionModel).feature_set
    feature_means = dict(zip(feature_set.names, feature_set.means, strict=True))
    expects_paragraphs = feature_means.get("developed_paragraphs", 0) >= _MIN_MEAN_PARAGRAPHS
    next_steps = select_next_steps(sentences, expects_paragraphs)
    criticized_quotes = [quote for step in next_steps for quote in step.quotes]
    concept_words = [
        concept.word
        for concept in find_key_concepts(model_file, payload, proofreading)
        if concept.covered
    ]
    return Feedback(
        id=outcome.id,
        prompt=outcome.prompt,
        question=manifest.prompts[payload.prompt],
        final_score=outcome.final_score,
        scale=manifest.scale,
        traits={
            name: FeedbackTraitScore(score=score, scale=manifest.traits[name].scale)
            for name, score in outcome.traits.items()
            if outcome.final_score is not None and name in manifest.traits
        },
        strengths=select_strengths(sentences, concept_words, criticized_quotes),
        next_steps=next_steps,
        text=written_text,
        marks=tuple(proofreading.errors),
    )
