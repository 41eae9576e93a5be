"""Scores an essay both without and with its doubtful text, and holds it if the results differ.

The essay with that text restored is `Payload.restored`. It passes through every stage in the same
batch as the other essays, so no stage needs to know of it.
"""

from collections.abc import Callable, Sequence

from corater.advisories.reasons import REASONS
from corater.schema.outcome import Advisory, Status, Verdict
from corater.schema.payload import Payload
from corater.text.unclear import has_doubtful_text, is_largely_excluded

type _BoundStage = Callable[[Sequence[Payload]], list[Payload]]

_MUCH_TEXT_EXCLUDED = "Much of the document is hidden, deleted, or in comments or notes."
_DOUBTFUL_TEXT_MATTERS = "The result depends on text that was set aside and may be theirs."


def parse_with_doubtful_text(parse: _BoundStage, batch: Sequence[Payload]) -> list[Payload]:
    """Run `parse` on `batch`, and again on each essay that has doubtful text to restore."""
    payloads = parse(batch)
    for index, payload in enumerate(payloads):
        if not (payload.document and (source := payload.document.source).excluded_spans):
            continue
        if is_largely_excluded(source):
            payloads[index] = payload.model_copy(update={"is_largely_excluded": True})
        elif has_doubtful_text(source):
            text = source.restore_spans(lambda run: run.is_doubtful)
            (restored,) = parse([Payload(id=payload.id, prompt=payload.prompt, text=text)])
            payloads[index] = payload.model_copy(update={"restored": restored})
    return payloads


def run_with_doubtful_text(run: _BoundStage, batch: Sequence[Payload]) -> list[Payload]:
    """Run a later stage on `batch` and on its restored essays, and compare any verdicts."""
    results = run([*batch, *(payload.restored for payload in batch if payload.restored)])
    restored_results = iter(results[len(batch) :])
    payloads = results[: len(batch)]
    for index, payload in enumerate(payloads):
        if batch[index].restored:
            payload = payload.model_copy(update={"restored": next(restored_results)})
        if payload.verdict and (detail := _describe_doubt(payload, payload.verdict)):
            payload = payload.model_copy(update={"verdict": _hold(payload.verdict, detail)})
        payloads[index] = payload
    return payloads


def _describe_doubt(payload: Payload, verdict: Verdict) -> str | None:
    if payload.is_largely_excluded:
        return _MUCH_TEXT_EXCLUDED
    other = payload.restored.verdict if payload.restored else None
    if other and _get_result(other) != _get_result(verdict):
        return _DOUBTFUL_TEXT_MATTERS
    return None


def _get_result(verdict: Verdict) -> tuple[object, ...]:
    return verdict.machine_score, verdict.traits, verdict.condition_code


def _hold(verdict: Verdict, detail: str) -> Verdict:
    """Add `unclear_text`. The response may be more than it seems, so it is not blank or coded."""
    was_blank = Advisory.BLANK in verdict.advisories
    sentences = [None if was_blank else verdict.reason, REASONS[Advisory.UNCLEAR_TEXT], detail]
    return verdict.model_copy(
        update={
            "status": Status.UNSCORABLE if verdict.machine_score is None else Status.NEEDS_REVIEW,
            "final_score": None,
            "advisories": (*(() if was_blank else verdict.advisories), Advisory.UNCLEAR_TEXT),
            "reason": " ".join(filter(None, sentences)),
            "condition_code": None,
        }
    )
