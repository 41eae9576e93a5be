"""Tag, lemma and clause accuracy on UD English-EWT, and speed, compared with `en_core_web_sm`.

Every system starts from raw text, so a token that it splits wrongly counts as wrongly tagged.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import Literal, NamedTuple

import spacy
from spacy.language import Language

import corater_en
from benchmarks import baseline, datasets
from corater.schema.payload import Payload
from corater.schema.syntax import Syntax
from corater.schema.tags import encode_penn_tag
from corater.stages import discourse, parse
from corater.text import normalize_text
from models.recipe import treebank
from models.recipe.treebank import Sentence

_CLAUSE_KIND_BY_RELATION = frozendict(
    {
        "ccomp": Syntax.COMPLEMENT_CLAUSE,
        "acl:relcl": Syntax.RELATIVE_CLAUSE,
        "relcl": Syntax.RELATIVE_CLAUSE,
        "advcl": Syntax.SUBORDINATE_CLAUSE,
    }
)
_CLAUSE_KINDS = tuple(dict.fromkeys(_CLAUSE_KIND_BY_RELATION.values()))
_COLUMNS = "Penn tags", "stage tags", "lemmas", "complement", "relative", "subordinate", "mean F1"
_NOISE_RATE = 0.3
_ESSAY_COUNT = 1000
_ROUND_COUNT = 10


class SentenceAnalysis(NamedTuple):
    words: list[str]
    tags: list[str]
    lemmas: list[str]
    clause_counts: Counter[int]
    """By `Syntax` kind."""


def count_clauses(arcs: Sequence[tuple[int, int, str]]) -> Counter[int]:
    """Count each kind of clause in `arcs`, which are (word index, head index, relation).

    An adverbial clause counts only if it has a subject.
    """
    heads_with_subject = {
        head for _, head, relation in arcs if relation[1:5] == "subj" or relation == "expl"
    }
    return Counter(
        _CLAUSE_KIND_BY_RELATION[relation]
        for index, _, relation in arcs
        if relation in _CLAUSE_KIND_BY_RELATION
        and (relation != "advcl" or index in heads_with_subject)
    )


def build_gold_analysis(sentence: Sentence, original: Sentence) -> SentenceAnalysis:
    """Take the tokens from `sentence`, and the clauses from `original`, its form without noise."""
    return SentenceAnalysis(
        [word.form for word in sentence],
        [word.tag for word in sentence],
        [word.lemma for word in sentence],
        count_clauses([(word.number, word.head, word.relation) for word in original]),
    )


def analyze_with_spacy(pipeline: Language, texts: Iterable[str]) -> list[SentenceAnalysis]:
    """Analyze `texts` with `pipeline`, which gives Penn Treebank tags."""
    return [
        SentenceAnalysis(
            [token.text for token in doc],
            [token.tag_ for token in doc],
            [token.lemma_.lower() for token in doc],
            count_clauses([(token.i, token.head.i, token.dep_) for token in doc]),
        )
        for doc in pipeline.pipe(texts, batch_size=64)
    ]


def analyze_with_stage(
    parse_model: parse.ParseModel, texts: Iterable[str]
) -> list[SentenceAnalysis]:
    """Analyze `texts` with the parse stage and `parse_model`, which gives the stage's tags."""
    return [
        SentenceAnalysis(
            payload.tokens.words.split(),
            list(payload.tokens.tags),
            payload.tokens.lemmas.split(),
            Counter(payload.syntax_spans.kinds),
        )
        for payload in parse.run(_build_payloads(texts), parse_model)
    ]


def compute_accuracy(
    predicted: list[SentenceAnalysis],
    gold: list[SentenceAnalysis],
    field: Literal["tags", "lemmas"],
) -> float:
    """Compute the fraction of `gold` tokens that `predicted` has with the same form and `field`.

    Tokens are aligned by form and not by offset, since the parse stage replaces each name with a
    placeholder of another length. A token that it replaces or removes counts as an error.
    """

    def count_correct(actual: SentenceAnalysis, expected: SentenceAnalysis) -> int:
        actual_forms, expected_forms = (
            list(map(normalize_text, analysis.words)) for analysis in (actual, expected)
        )
        matcher = SequenceMatcher(a=actual_forms, b=expected_forms, autojunk=False)
        return sum(
            getattr(actual, field)[block.a + offset] == getattr(expected, field)[block.b + offset]
            for block in matcher.get_matching_blocks()
            for offset in range(block.size)
        )

    correct_count = sum(map(count_correct, predicted, gold, strict=True))
    return correct_count / sum(len(analysis.words) for analysis in gold)


def compute_clause_f1(
    predicted: list[SentenceAnalysis], gold: list[SentenceAnalysis], kind: int
) -> float:
    """Compute F1 for clauses of `kind`. A sentence matches min(`predicted`, `gold`) of them."""
    count_pairs = [
        (actual.clause_counts[kind], expected.clause_counts[kind])
        for actual, expected in zip(predicted, gold, strict=True)
    ]
    return 2 * sum(map(min, count_pairs)) / sum(map(sum, count_pairs))


def report_accuracy(
    sentences: list[Sentence], parse_model: parse.ParseModel, baseline_pipeline: Language
) -> None:
    """Compare `parse_model` with `baseline_pipeline` on `sentences`, without and with noise."""
    rng = random.Random(0)
    noisy_sentences = [treebank.with_noise(sentence, _NOISE_RATE, rng) for sentence in sentences]
    bundled_pipeline = spacy.load(corater_en.PIPELINE_DIRECTORY)
    for title, inputs in (("As published", sentences), ("Student noise", noisy_sentences)):
        print(f"\n{title:18}" + "".join(f"{column:>12}" for column in _COLUMNS))
        texts = [treebank.to_text(sentence) for sentence in inputs]
        gold = list(map(build_gold_analysis, inputs, sentences, strict=True))
        _print_row("parse stage", analyze_with_stage(parse_model, texts), gold, has_penn_tags=False)
        for label, pipeline in (
            ("corater_en alone", bundled_pipeline),
            (baseline.PIPELINE_NAME, baseline_pipeline),
        ):
            _print_row(label, analyze_with_spacy(pipeline, texts), gold, has_penn_tags=True)


def report_speed(
    data_directory: Path, parse_model: parse.ParseModel, baseline_pipeline: Language
) -> None:
    """Time `parse_model` and `baseline_pipeline` on PERSUADE essays from `data_directory`.

    They run in alternating rounds, on essays that neither has seen, starting with empty caches.
    """
    splits = datasets.load_persuade(data_directory)
    all_texts = [essay.text for split in splits for essay in split.train]
    texts = random.Random(0).sample(all_texts, _ESSAY_COUNT)
    discourse_model = discourse.fit()
    discourse.run(parse.run(_build_payloads(["Load it."]), parse_model), discourse_model)
    baseline.measure_parse_seconds(baseline_pipeline, ["Load it."])
    cpu_seconds = defaultdict[str, float](float)

    def run_round(round_texts: list[str]) -> None:
        payloads, parsed_payloads = _build_payloads(round_texts), []
        cpu_seconds[baseline.PIPELINE_NAME] += baseline.measure_parse_seconds(
            baseline_pipeline, round_texts
        )
        cpu_seconds["parse stage"] += baseline.measure_cpu_seconds(
            lambda: parsed_payloads.extend(parse.run(payloads, parse_model))
        )
        cpu_seconds["discourse stage"] += baseline.measure_cpu_seconds(
            lambda: discourse.run(parsed_payloads, discourse_model)
        )

    for round_index in range(_ROUND_COUNT):
        run_round(texts[round_index::_ROUND_COUNT])
    mean_word_count = sum(len(text.split()) for text in texts) / len(texts)
    print(f"{len(texts)} PERSUADE essays of {mean_word_count:.0f} words")
    for name, seconds in cpu_seconds.items():
        milliseconds = 1000 * seconds / len(texts)
        speedup = cpu_seconds[baseline.PIPELINE_NAME] / seconds
        print(f"{name:18}{milliseconds:8.2f} ms an essay {speedup:8.1f} times as fast")


def _build_payloads(texts: Iterable[str]) -> list[Payload]:
    return [Payload(id="", prompt="", text=text) for text in texts]


def _convert_penn_tags(analyses: list[SentenceAnalysis]) -> list[SentenceAnalysis]:
    return [
        analysis._replace(tags=list(map(encode_penn_tag, analysis.tags))) for analysis in analyses
    ]


def _print_row(
    label: str,
    predicted: list[SentenceAnalysis],
    gold: list[SentenceAnalysis],
    *,
    has_penn_tags: bool,
) -> None:
    cells = [f"{compute_accuracy(predicted, gold, 'tags'):.1%}" if has_penn_tags else ""]
    with_stage_tags = _convert_penn_tags(predicted) if has_penn_tags else predicted
    cells.append(f"{compute_accuracy(with_stage_tags, _convert_penn_tags(gold), 'tags'):.1%}")
    if any(analysis.clause_counts for analysis in predicted):
        f1_scores = [compute_clause_f1(predicted, gold, kind) for kind in _CLAUSE_KINDS]
        cells.append(f"{compute_accuracy(predicted, gold, 'lemmas'):.1%}")
        cells += [f"{f1:.3f}" for f1 in (*f1_scores, sum(f1_scores) / len(f1_scores))]
    print(f"{label:18}" + "".join(f"{cell:>12}" for cell in cells))


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    baseline.add_option(parser)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--pipeline", default=parse.DEFAULT_PIPELINE)
    parser.add_argument("--only", choices=("speed", "accuracy"))
    options = parser.parse_args()
    parse_model = parse.fit(options.pipeline)
    baseline_pipeline = baseline.load_pipeline(options.baseline)
    if options.only in (None, "speed"):
        report_speed(options.data, parse_model, baseline_pipeline)
    if options.only in (None, "accuracy"):
        sentences = treebank.read_split(options.data / "ud-ewt", options.split)
        report_accuracy(sentences, parse_model, baseline_pipeline)


if __name__ == "__main__":
    main()
