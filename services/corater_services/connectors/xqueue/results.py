"""The results for Open edX: a fraction of the problem's points, and a message for the student."""

import re
from collections.abc import Iterator
from typing import Any

from lxml import etree
from lxml.builder import E

from corater.feedback.comments import load_comment_templates
from corater.feedback.records import Feedback, FeedbackComment, Quote
from corater.schema.scale import Scale
from corater_services.connectors.xqueue.protocol import XQueueResult

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_DISCLAIMER = (
    "A program wrote this feedback. It misses many errors, and some of its marks may be wrong. "
    "If you disagree with it, ask your teacher."
)


def build_scored_result(score: float, scale: Scale, feedback: Feedback | None) -> XQueueResult:
    """Build the result for `score` on `scale`, with any `feedback` in its message.

    The fraction is measured from 0, or from a negative minimum. So 4 on a scale of 1 to 6 is 4/6,
    and a problem that is worth six points awards the score itself.
    """
    zero_point = min(scale.min, 0)
    fraction = (score - zero_point) / (scale.max - zero_point)
    elements = [E.p("Your score is ", E.strong(f"{score:g}"), f", on a scale of {scale}.")]
    if feedback:
        elements += _render_feedback(feedback)
    return XQueueResult(min(max(fraction, 0), 1), _serialize_xml(*elements))


def build_condition_code_result() -> XQueueResult:
    """Build the result for a final condition code to which the prompt's policy gives no score."""
    message = "This response gets no points, as it could not be marked."
    return XQueueResult(0, _serialize_xml(E.p(message)))


def build_ungradable_result() -> XQueueResult:
    """Build the result for a response that will never get a score."""
    message = "This response could not be graded. Please tell your teacher."
    return XQueueResult(None, _serialize_xml(E.p(message)))


def build_pending_result() -> XQueueResult:
    """Build a result without a score, which the server shows to no one, and then retries."""
    return XQueueResult(None, _serialize_xml(E.p("This response is waiting for a reader.")))


def _render_feedback(feedback: Feedback) -> Iterator[Any]:
    for name, trait in feedback.traits.items():
        yield E.p(_sanitize_text(f"{name}: {trait.score:g} of {trait.scale.max:g}"))
    sections = {"What went well": feedback.strengths, "What to work on next": feedback.next_steps}
    for heading, comments in sections.items():
        if comments:
            yield E.h4(heading)
        for comment in comments:
            yield E.p(E.strong(f"{comment.title}."), " ", _sanitize_text(comment.message))
            for quote in comment.quotes:
                yield E.blockquote(*_render_quote(feedback, comment, quote))
    if any(sections.values()):
        yield E.p(E.small(_DISCLAIMER))


def _render_quote(feedback: Feedback, comment: FeedbackComment, quote: Quote) -> Iterator[Any]:
    """Yield the quoted text, highlighting only the errors that the comment is about."""
    error_kinds = load_comment_templates()[comment.kind].error_kinds
    yield "… " if quote.cut_before else ""
    for text, error in feedback.split_at_errors(quote.start, quote.end):
        if error is None or error.kind not in error_kinds:
            yield _sanitize_text(text)
        elif error.correction is None:
            yield E.u(_sanitize_text(text))
        else:
            yield from (E.s(_sanitize_text(text)), " ", E.strong(_sanitize_text(error.correction)))
    yield " …" if quote.cut_after else ""


def _sanitize_text(text: str) -> str:
    return _INVALID_XML_CHARACTER.sub("", text)


def _serialize_xml(*elements: Any) -> str:
    """Use canonical XML, whose empty elements have end tags, since browsers parse it as HTML."""
    return str(etree.tostring(E.div(*elements), method="c14n").decode())
