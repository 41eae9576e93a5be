"""Proofreading accuracy: detection against teachers' labels on REALEC, corrections against JFLEG's
four references, run-ons made by joining sentences of ELLIPSE, and false positives on edited prose.

Each sentence is detokenized and passed, as a separate essay, to a model trained on the bundled
sample. `--dev` uses the subsets that the settings were tuned on instead of the reported ones.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import corater
from benchmarks import datasets
from corater import sample
from corater.model import Model
from corater.proofreading import ErrorAnnotation, proofread_essay
from corater.schema.payload import build_payloads
from corater.text import split_normalized_lines
from corater.text.line_unwrapping import join_paragraphs
from models.recipe import corpora

_TOKEN = re.compile(r"n't|'\w+|\w+?(?=n't)|\w+|\S")
_JOINABLE_BOUNDARY = re.compile(r"(?<=[a-z]{3})\. (?!And|But|So\b|Or\b|Because)([A-Z][a-z]*)\b")
"""A sentence boundary that no conjunction follows. Group 1 is the next sentence's first word."""
_RUN_ON_ESSAY_COUNT = 25
_JOIN_STRIDE = 3
_JFLEG_REFERENCE_COUNT = 4


class AnnotatedText(NamedTuple):
    text: str
    """The normalized text that the offsets of `errors` refer to."""
    errors: list[ErrorAnnotation]


def detokenize(words: Sequence[str]) -> str:
    """Join `words` with the spacing that a person would type."""
    pairs = zip(words, corpora.infer_space_flags(words), strict=True)
    return "".join(word + " " * int(has_space) for word, has_space in pairs).strip()


def annotate_texts(model: Model, texts: Sequence[str]) -> Iterator[AnnotatedText]:
    """Proofread each of `texts` with `model`."""
    payloads = model.run(build_payloads(texts, None, model.resolve_prompt(None)))
    for payload in payloads:
        result = proofread_essay(model.file, payload)
        yield AnnotatedText(result.text.document.text, result.errors)


def align_errors(words: Sequence[str], annotated: AnnotatedText) -> list[ErrorAnnotation | None]:
    """Return the error in `annotated` that overlaps each of `words`, or None.

    The two are aligned by character, ignoring whitespace.
    """
    offsets = [offset for offset, character in enumerate(annotated.text) if not character.isspace()]
    word_indices = [index for index, word in enumerate(words) for _ in word]
    matcher = SequenceMatcher(None, "".join(annotated.text.split()), "".join(words), autojunk=False)
    word_errors: list[ErrorAnnotation | None] = [None] * len(words)
    for text_start, words_start, size in matcher.get_matching_blocks():
        for index in range(size):
            for error in annotated.errors:
                if error.start <= offsets[text_start + index] < error.end:
                    word_errors[word_indices[words_start + index]] = error
    return word_errors


def report_detection(model: Model, sentences: Sequence[corpora.LabeledSentence]) -> None:
    """Print the token-level accuracy of `model` on `sentences`, as MultiGED-2023 scores it."""
    annotated_texts = annotate_texts(model, [detokenize(sentence.words) for sentence in sentences])
    tokens = [
        token
        for sentence, annotated in zip(sentences, annotated_texts, strict=True)
        for token in zip(align_errors(sentence.words, annotated), sentence.is_error, strict=True)
    ]
    wrong_count = sum(is_wrong for _, is_wrong in tokens)
    print(f"REALEC, {len(sentences)} sentences    precision  recall  F0.5")
    for label, include_unsure in (("all marks", True), ("sure marks", False)):
        hits = [is_wrong for error, is_wrong in tokens if error and (error.sure or include_unsure)]
        precision, recall = sum(hits) / len(hits), sum(hits) / wrong_count
        f_half = 1.25 * precision * recall / (0.25 * precision + recall)
        print(f"  {label:24}{precision:9.3f}{recall:8.3f}{f_half:7.3f}")


def is_in_reference(text: str, error: ErrorAnnotation, reference: str) -> bool:
    """Return whether `reference` makes the correction of `error` at the same position in `text`.

    The corrected text is aligned with the reference, and every token of the correction must match.
    For a deletion, the tokens on either side must be adjacent in the reference. Case is ignored
    unless the correction changes only case.
    """
    correction = error.correction or ""
    prefix_tokens = ["^", *_TOKEN.findall(text[: error.start])]
    correction_tokens = _TOKEN.findall(correction)
    tokens = [*prefix_tokens, *correction_tokens, *_TOKEN.findall(text[error.end :]), "$"]
    reference_tokens = ["^", *_TOKEN.findall(reference), "$"]
    if text[error.start : error.end].lower() != correction.lower():
        tokens = [token.lower() for token in tokens]
        reference_tokens = [token.lower() for token in reference_tokens]
    if correction_tokens:
        start, end = len(prefix_tokens), len(prefix_tokens) + len(correction_tokens)
    else:
        start, end = len(prefix_tokens) - 1, len(prefix_tokens) + 1
    blocks = SequenceMatcher(None, tokens, reference_tokens, autojunk=False).get_matching_blocks()
    return any(block.a <= start and end <= block.a + block.size for block in blocks)


def load_jfleg(directory: Path, *, dev: bool) -> tuple[list[str], list[tuple[str, ...]]]:
    """Load JFLEG's sentences and their references from `directory`.

    With `dev` this is the first half, which settings are tuned on, and otherwise the second.
    """
    names = ["dev.src", *(f"dev.ref{index}" for index in range(_JFLEG_REFERENCE_COUNT))]
    columns = [(directory / name).read_text(encoding="utf-8").splitlines() for name in names]
    rows = [tuple(detokenize(line.split()) for line in row) for row in zip(*columns, strict=True)]
    rows = rows[: len(rows) // 2] if dev else rows[len(rows) // 2 :]
    return [row[0] for row in rows], [row[1:] for row in rows]


def report_corrections(model: Model, texts: list[str], references: list[tuple[str, ...]]) -> None:
    """Print how many corrections by `model` of `texts` appear in one of the text's `references`."""
    error_count, correction_counts, match_counts = 0, Counter[str](), Counter[str]()
    for annotated, text_references in zip(annotate_texts(model, texts), references, strict=True):
        error_count += len(annotated.errors)
        for error in annotated.errors:
            if error.correction is not None:
                category = "spelling" if error.kind == "spelling" else "other"
                correction_counts[category] += 1
                match_counts[category] += any(
                    is_in_reference(annotated.text, error, reference)
                    for reference in text_references
                )
    correction_count, match_count = correction_counts.total(), match_counts.total()
    print(f"JFLEG, {len(texts)} sentences: {error_count} marks")
    print(f"  with a correction: {correction_count} ({correction_count / error_count:.0%})")
    print(f"  that a reference has: {match_count} ({match_count / correction_count:.1%})")
    for category in ("spelling", "other"):
        print(f"    {category}: {match_counts[category]} of {correction_counts[category]}")


def insert_run_ons(text: str, separator: str) -> tuple[str, list[int]]:
    """Replace every third sentence boundary in `text` with `separator`, lowercasing the next word.

    Returns:
        The new text, normalized as the proofreader's offsets are, and each separator's offset.
    """
    text = join_paragraphs(split_normalized_lines(text))
    offsets: list[int] = []
    for match in list(_JOINABLE_BOUNDARY.finditer(text))[::_JOIN_STRIDE]:
        removed_length = len(offsets) * (len(". ") - len(separator))
        offset = match.start() - removed_length
        word = match[1] if match[1] == "I" else match[1].lower()
        text = text[:offset] + separator + word + text[offset + len(match[0]) :]
        offsets.append(offset)
    return text, offsets


def report_run_ons(model: Model, label: str, separator: str, texts: list[str]) -> None:
    """Print after `label` how many run-ons made with `separator` in `texts` `model` detects."""
    joined_texts, text_offsets = zip(
        *(insert_run_ons(text, separator) for text in texts), strict=True
    )
    hits = [
        any(
            error.kind == "run_on" and error.end == offset + len(separator) - 1
            for error in annotated.errors
        )
        for annotated, offsets in zip(
            annotate_texts(model, joined_texts), text_offsets, strict=True
        )
        for offset in offsets
    ]
    print(f"{label}: {sum(hits)} of {len(hits)} marked ({sum(hits) / len(hits):.0%})")


def report_false_positives(model: Model, label: str, texts: list[str]) -> None:
    """Print after `label` the rate at which `model` flags errors in the error-free `texts`."""
    errors = [error for annotated in annotate_texts(model, texts) for error in annotated.errors]
    word_count = sum(len(text.split()) for text in texts)
    sure_count = sum(error.sure for error in errors)
    print(
        f"{label}, {word_count:,} words: {1000 * len(errors) / word_count:.1f} marks in 1,000 "
        f"words, {1000 * sure_count / word_count:.1f} of them sure"
    )


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--method", choices=("ensemble", "neural"), default="ensemble")
    parser.add_argument("--dev", action="store_true")
    options = parser.parse_args()
    _, sample_texts, sample_scores = zip(*sample.essays()[:40], strict=True)
    model = corater.train(sample_texts, sample_scores, method=options.method)
    realec_path = options.data / "realec" / ("train.tsv" if options.dev else "test.tsv")
    sentences = corpora.read_realec(realec_path)
    report_detection(
        model, sentences[-corpora.VALIDATION_SENTENCE_COUNT :] if options.dev else sentences
    )
    report_corrections(model, *load_jfleg(options.data / "jfleg", dev=options.dev))
    ellipse = datasets.load_ellipse(options.data)
    essays = ellipse.train if options.dev else ellipse.test
    texts = [essay.text for essay in essays[:_RUN_ON_ESSAY_COUNT]]
    report_run_ons(model, "Comma splices", ", ", texts)
    report_run_ons(model, "Run-ons", " ", texts)
    passages = [datasets.load_asap_prompt(options.data, name).passage for name in "3456"]
    report_false_positives(model, "ASAP's reading passages", passages)


if __name__ == "__main__":
    main()
