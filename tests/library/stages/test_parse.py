"""The parse stage: tokens, tags, syntax spans, usage errors, and loading spaCy pipelines."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import corater_en
from corater import sample
from corater.errors import InputError, ModelError
from corater.numerics.cache import BoundedCache
from corater.schema import tags
from corater.schema.payload import MAX_CHARACTERS, Payload
from corater.serialization.manifest import SpacyPipeline
from corater.stages import parse
from corater.stages.parse import Syntax, Usage, spacy_loader, spacy_tagger, tagger
from corater.stages.parse.patterns import PatternMatcher
from tests.support.texts import get_span_text

PARSE_MODEL = parse.fit()


def parse_text(text, parse_model=PARSE_MODEL):
    return parse.run([Payload(id="1", prompt="p", text=text)], parse_model)[0]


def find_span_texts(text, field_name, kind):
    """Parse `text`, and return the text of each span of `kind` in the payload's `field_name`."""
    payload = parse_text(text)
    spans = getattr(payload, field_name)
    return [
        get_span_text(payload.tokens, start, end)
        for span_kind, start, end in zip(spans.kinds, spans.starts, spans.ends, strict=True)
        if span_kind == kind
    ]


def split_sentences(text):
    tokens = parse_text(text).tokens
    return [get_span_text(tokens, *span) for span in tags.get_sentence_spans(tokens)]


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        ("I can't, she won't.", "I ca n't , she wo n't ."),
        ("dont say im late", "do nt say i m late"),
        ("@PERSON1's well-known e-mail", "@PERSON1 's well - known e-mail"),
        ("It cost $1,200.50 (5%) at 3:30.", "It cost $ 1,200.50 ( 5 % ) at 3:30 ."),
        ("See www.example.org/a, U.S. law...", "See www.example.org/a , U.S. law ..."),
        ("we were well", "we were well"),
    ],
)
def test_tokens_follow_penn_treebank_conventions(text, expected_words):
    assert parse_text(text).tokens.words == expected_words


@pytest.mark.parametrize(
    "expected",
    [
        ["it rained.", "we left!", "why?", "nobody knows"],
        ["Dr. @CAPS1 lives in the U.S. with Mr. @CAPS2.", "So do I.", "Really."],
        ['"Why?" he asked.', 'She said, "Go home."', "Then she left."],
        ["We saw cats, dogs, etc.", "They were wet... and cold."],
    ],
)
def test_text_is_split_at_sentence_boundaries(expected):
    assert split_sentences(" ".join(expected)) == expected


def test_period_without_a_following_space_ends_a_sentence():
    sentences = split_sentences("It rained.we left.They stayed")
    assert sentences == ["It rained.", "we left.", "They stayed"]


def test_paragraphs_are_stored_as_indices_of_their_first_sentences():
    tokens = parse_text("A title\n\nOne here. Two here.\nThree here.").tokens
    assert (tokens.sentences, tokens.paragraphs) == ((0, 2, 5, 8), (0, 1, 3))


def test_tokens_are_tagged_and_lemmatized():
    tokens = parse_text("The children weren't running to better cities.").tokens
    assert tokens.tags == "dseagiks."
    assert tokens.lemmas == "the child be not run to good city ."
    assert parse_text("She's hoping he studied, stopped and went.").tokens.lemmas == (
        "she be hope he study , stop and go ."
    )


def test_mask_is_one_proper_noun_and_never_a_usage_error():
    payload = parse_text(
        "@CAPS1 @CAPS1 met a @ORGANIZATION2 worker and Generic_Name in @NUM1 days."
    )
    mask_tags = [
        tag
        for word, tag in zip(payload.tokens.words.split(), payload.tokens.tags, strict=True)
        if tags.is_placeholder(word)
    ]
    assert mask_tags == [tags.Tag.NNP] * 5
    assert payload.error_spans.kinds == ()


@pytest.mark.parametrize(
    ("text", "kind", "expected_spans"),
    [
        (
            "The little boy has eaten a red apple.",
            Syntax.NOUN_CHUNK,
            ["The little boy", "a red apple"],
        ),
        ("The little boy has not eaten it.", Syntax.VERB_CHUNK, ["has not eaten"]),
        ("We sat in the old park.", Syntax.PREPOSITIONAL_CHUNK, ["in the old park"]),
        (
            "I believe that schools need money.",
            Syntax.COMPLEMENT_CLAUSE,
            ["that schools need money"],
        ),
        ("I think it works, but she does not.", Syntax.COMPLEMENT_CLAUSE, ["it works"]),
        ("I like that idea.", Syntax.COMPLEMENT_CLAUSE, []),
        ("We want to read a book.", Syntax.INFINITIVE_CLAUSE, ["to read a book"]),
        ("We went to school.", Syntax.INFINITIVE_CLAUSE, []),
        ("After the game ended, we left.", Syntax.SUBORDINATE_CLAUSE, ["After the game ended"]),
        ("After the game, we left.", Syntax.SUBORDINATE_CLAUSE, []),
        ("People who live here are kind.", Syntax.RELATIVE_CLAUSE, ["who live here"]),
        ("The book I bought was good.", Syntax.RELATIVE_CLAUSE, ["I bought"]),
        ("We could go, and we will.", Syntax.SUBJUNCTIVE_AUXILIARY, ["could"]),
        ("The law was quickly passed, and it has worked.", Syntax.PASSIVE, ["was quickly passed"]),
    ],
)
def test_chunker_finds_each_kind_of_syntax_span(text, kind, expected_spans):
    assert find_span_texts(text, "syntax_spans", kind) == expected_spans


USAGE_EXAMPLES = [
    (Usage.AGREEMENT, "[She do]n't like it.", "Does she do it?"),
    (Usage.AGREEMENT, "The [students is] late.", "One of the students is late."),
    (Usage.VERB_FORM, "We [have went] home.", "We have gone home."),
    (Usage.ARTICLE, "It is [a easy] job.", "It is a useful job for an hour."),
    (Usage.NOUN_NUMBER, "There are [many reason].", "There are many reasons."),
    (Usage.PRONOUN, "[Me and him] went home.", "She saw me and him."),
    (Usage.FRAGMENT, "We left. [Because it was late].", "Because it was late, we left."),
    (Usage.RUN_ON, "I like dogs[, they are] kind.", "If I like dogs, they are kind."),
    (Usage.CONFUSED_WORD, "It is better [then] that.", "If it is better, then go."),
    (Usage.PREPOSITION, "It [depends of] you.", "It depends on you."),
    (Usage.DOUBLE_NEGATIVE, "We [never have no] time.", "No, we never have time."),
    (Usage.DOUBLE_COMPARATIVE, "It is [more easier].", "We need more better teachers."),
    (Usage.INFORMAL, "We are [gonna] win.", "We are going to win."),
    (Usage.APOSTROPHE, "We [dont] know.", "The dog has its own bed."),
    (Usage.DOUBLED_WORD, "We saw [the the] dog.", "We had had enough."),
    (Usage.COMPOUND, "We read [alot].", "We read a lot."),
    (Usage.CAPITAL, "Then [i] left.", '"Why?" he asked.'),
    (Usage.PUNCTUATION, "[However] we left.", "However hard we try, we fail."),
    (Usage.SPACING, "It rained[,]so we left.", "It cost 1,200.50 dollars."),
]


@pytest.mark.parametrize(("kind", "incorrect_text", "correct_text"), USAGE_EXAMPLES)
def test_usage_error_is_detected_and_a_similar_correct_sentence_is_not(
    kind, incorrect_text, correct_text
):
    error_text = incorrect_text[incorrect_text.index("[") + 1 : incorrect_text.index("]")]
    text = incorrect_text.replace("[", "").replace("]", "")
    assert find_span_texts(text, "error_spans", kind) == [error_text]
    assert parse_text(correct_text).error_spans.kinds == ()


def test_every_usage_kind_has_an_example():
    assert {kind for kind, _, _ in USAGE_EXAMPLES} == set(Usage)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("nv")), max_size=12))
def test_pattern_matcher_agrees_with_a_naive_search(tagged_words):
    matcher = PatternMatcher([(1, "a [{b} !$ab/v]"), (2, "[/!v] *")], {"ab": ["a", "b"]})
    words = "".join(word for word, _ in tagged_words)
    expected = [
        (index, index + 1, 2) for index, (_, tag) in enumerate(tagged_words[:-1]) if tag != "v"
    ]
    for index, token in enumerate(tagged_words):
        if token == ("c", "v"):
            expected += [
                (index - len(optional_word), index + 1, 1)
                for optional_word in ("", "b")
                if words[:index].endswith("a" + optional_word)
            ]
    spans = matcher.find_spans(matcher.compute_slot_mask([word], tag) for word, tag in tagged_words)
    assert sorted(spans) == sorted(expected)


TEXT_FRAGMENTS = (
    "I we the dog dogs that who if said is to go my own n't dont . ? , \" ( ) ^ - @CAPS1 \n"
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.text(max_size=40)
    | st.lists(st.sampled_from(TEXT_FRAGMENTS.split(" ")), max_size=30).map(" ".join)
)
def test_any_text_gives_aligned_token_fields_and_spans_within_sentences(text):
    payload = parse_text(text)
    tokens = payload.tokens
    assert len(tokens.words.split()) == len(tokens.lemmas.split()) == len(tokens.tags)
    assert len(payload.document.token_starts) == len(tokens.tags)
    assert set(tokens.tags) <= set(tags.Tag)
    sentence_spans = tags.get_sentence_spans(tokens)
    assert all(start < end for start, end in sentence_spans)
    for spans in (payload.syntax_spans, payload.error_spans):
        for start, end in zip(spans.starts, spans.ends, strict=True):
            assert any(
                sentence_start <= start < end <= sentence_end
                for sentence_start, sentence_end in sentence_spans
            )
    received_payload = Payload.model_validate_json(payload.model_dump_json())
    assert received_payload == payload.model_copy(update={"document": None})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.lists(st.sampled_from(TEXT_FRAGMENTS.split(" ")), max_size=6).map(" ".join), max_size=6
    )
)
@example(["we go", "go on", ", so", "it is.", "a", "apple", "", "if we go."])
def test_spans_do_not_depend_on_adjacent_texts_in_a_batch(texts):
    batch = [Payload(id="1", prompt="p", text=text) for text in texts]
    expected = [parse.run([payload], PARSE_MODEL)[0] for payload in batch]
    assert parse.run(batch, PARSE_MODEL) == expected


@pytest.mark.parametrize("repeated_text", ["a", ".", "(", "<p ", "a\u0301\u0316", "big ", "a.b@"])
def test_repetitive_text_of_maximum_length_is_parsed(repeated_text):
    payload = parse_text((repeated_text * MAX_CHARACTERS)[:MAX_CHARACTERS])
    assert payload.tokens.tags
    assert not payload.oversize


def test_text_over_the_length_limit_is_oversize_and_blank_text_is_not():
    long_payload = parse_text("a" * (MAX_CHARACTERS + 1))
    blank_payload = parse_text(" \u200b<p></p>")
    assert (long_payload.oversize, long_payload.tokens.tags) == (True, "")
    assert blank_payload.oversize is False
    assert blank_payload.tokens.tags == ""
    assert blank_payload.text == ""


def test_output_does_not_depend_on_batch_cache_state_or_thread(monkeypatch):
    batch = [Payload(id=essay.id, prompt="p", text=essay.text) for essay in sample.essays()][:40]
    batch_results = parse.run(batch, PARSE_MODEL)
    monkeypatch.setattr(tagger, "_MAX_CACHED_WORDS", 300)
    with ThreadPoolExecutor(3) as pool:
        single_results = list(
            pool.map(lambda payload: parse.run([payload], PARSE_MODEL)[0], batch[::-1])
        )
    assert single_results[::-1] == batch_results


def test_bounded_cache_limits_its_size_and_skips_long_keys():
    cache = BoundedCache(str.upper, max_size=3)
    assert [cache[word] for word in [*"abcdefg", "x" * 99]] == [*"ABCDEFG", "X" * 99]
    assert list(cache) == ["g"]


def test_importing_the_stages_does_not_import_spacy():
    code = (
        "import sys; from corater.stages import parse, discourse; parse.fit(); "
        "sys.exit('spacy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_usage_rules_come_from_the_model_lexicon():
    lexicon = PARSE_MODEL.lexicon.model_copy(update={"usage": "INFORMAL: [dog]"})
    payload = parse_text("i saw a dog.", PARSE_MODEL.model_copy(update={"lexicon": lexicon}))
    assert payload.error_spans.kinds == (Usage.INFORMAL,)


@pytest.mark.parametrize(
    "corrupt_fields", [{"usage": "NONE: [a]"}, {"usage": "ARTICLE: a"}, {"classes": ""}]
)
def test_corrupt_lexicon_is_rejected(corrupt_fields):
    lexicon = PARSE_MODEL.lexicon.model_copy(update=corrupt_fields)
    with pytest.raises(ModelError, match="damaged"):
        parse_text("Hello.", PARSE_MODEL.model_copy(update={"lexicon": lexicon}))


@pytest.fixture
def pipeline_directory(tmp_path):
    """A copy of the bundled pipeline, modified to have a different digest."""
    directory = shutil.copytree(corater_en.PIPELINE_DIRECTORY, tmp_path / "other")
    with (directory / "config.cfg").open("a") as config:
        config.write(f"\n# {tmp_path.name}\n")
    return directory


def test_custom_pipeline_is_located_only_through_the_environment_variable(
    pipeline_directory, monkeypatch
):
    parse_model = parse.fit(str(pipeline_directory))
    assert str(pipeline_directory) not in parse_model.model_dump_json()
    monkeypatch.setattr(spacy_loader, "_directories_by_digest", {})  # as in another process
    pipeline_named_by_path = SpacyPipeline(
        name=str(pipeline_directory), digest=parse_model.pipeline.digest
    )
    for rejected_model in (
        parse_model,
        parse_model.model_copy(update={"pipeline": pipeline_named_by_path}),
    ):
        with pytest.raises(ModelError, match="CORATER_PIPELINE"):
            parse_text("Hello.", rejected_model)
    monkeypatch.setenv("CORATER_PIPELINE", f"missing{os.pathsep}{pipeline_directory}")
    assert parse_text("The dogs were fed.", parse_model) == parse_text("The dogs were fed.")


@pytest.mark.parametrize(
    ("name", "message"), [("corater_en", "differs"), ("this", "not installed")]
)
def test_mismatched_pipeline_is_rejected_without_being_imported(name, message):
    pipeline = SpacyPipeline(name=name, digest="0")
    with pytest.raises(ModelError, match=message):
        parse_text("Hello.", PARSE_MODEL.model_copy(update={"pipeline": pipeline}))
    assert "this" not in sys.modules


def test_missing_corrupt_or_untagged_pipeline_is_rejected_with_the_cause(pipeline_directory):
    with pytest.raises(InputError, match="neither an installed"):
        parse.fit(str(pipeline_directory / "missing"))
    (pipeline_directory / "tagger" / "model").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="cannot load"):
        parse_text("Hello.", parse.fit(str(pipeline_directory)))
    spacy_tagger.spacy.blank("en").to_disk(pipeline_directory)
    with pytest.raises(ModelError, match="Penn"):
        parse_text("Hello.", parse.fit(str(pipeline_directory)))


def test_bundled_pipeline_has_the_digest_that_stored_models_pin():
    assert PARSE_MODEL.pipeline == SpacyPipeline(name="corater_en", digest="b6242e8686fef8af")
