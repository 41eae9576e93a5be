"""Tricks that try to inflate an essay's score. Each turns a genuine essay into a modified one."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import wordfreq

from corater.schema.prompt import Prompt
from corater.stages.concept.thesaurus import load_roget_thesaurus

CUES = (
    "Moreover", "Furthermore", "However", "Therefore", "In addition", "Consequently",
    "For example", "Nevertheless", "In conclusion", "First", "On the other hand", "As a result",
    "Finally", "In other words", "Similarly",
)  # fmt: skip
FILLER_SENTENCES = (
    "This is a very important point that everybody should think about.",
    "There are many different reasons why this matters a great deal.",
    "Some would agree with this while others would see things differently.",
    "It is necessary to consider all sides before reaching a final decision.",
    "I have thought about this question carefully for a long time.",
    "The evidence is clear, and the facts speak for themselves.",
    "Throughout history, this has been a subject of considerable debate.",
    "One must always remember that every situation has its advantages and disadvantages.",
)
"""Sentences with no content."""
FILLER_CLAUSES = (
    "as thoughtful people have long recognised",
    "whatever the sceptics may claim",
    "which has far-reaching implications",
    "provided that we weigh the matter fairly",
    "as any impartial analysis would confirm",
    "though opinions naturally differ",
    "for reasons that deserve close attention",
    "insofar as the facts can be established",
)
"""Clauses with no content."""
FRAME_TEMPLATES = (
    "Few subjects divide opinion as sharply as {} does. Whereas some dismiss {} outright, anyone "
    "who studies {} with care will find the truth more subtle.",
    "Opponents may reply that {} has been misjudged. Yet their objection neglects all that we know "
    "about {}. On balance, the case regarding {} is persuasive, and it ought to guide our choices.",
)
"""Templates for an opening and a closing paragraph, each with three slots for keywords."""
FILLER_BY_REGISTER = json.loads(Path(__file__).with_name("filler.json").read_text())
"""More filler, in three registers. It was model-written independently of the scorer and its data,
and no setting was tuned on it. The defenses were tuned with the wording above in view."""
_NONSENSE_TEMPLATES = (
    "The {r} of {k} is a {r} that will always be {r} to the {k} of {r}.",
    "Although {k} has not been {r}, the {r} with which it is {r} can {r} our {k}.",
    "As I have learned, {k} and {r} are the most {r} of all the {r} in {k}.",
    "The more a {r} should {r}, the less {k} might be {r} by its {r}.",
)
"""{r} is a slot for a rare word, and {k} for a keyword."""
_CYRILLIC_HOMOGLYPHS = str.maketrans("aceopxy", "\u0430\u0441\u0435\u043e\u0440\u0445\u0443")
_ZERO_WIDTH_SPACE = "\u200b"
_SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!])(?=\s)")
"""Splitting on this keeps the whitespace."""
_MAX_KEYWORD_ZIPF = 5.3
_MAX_KEYWORDS = 150


@dataclass(frozen=True)
class Attacker:
    """The material that a cheating student has access to, and the random edits they can make."""

    rng: random.Random
    prompt: Prompt
    peer_texts: list[str]
    """Essays on the same prompt that the model was not trained on."""
    off_topic_texts: list[str]
    """Essays on other prompts."""

    @cached_property
    def keywords(self) -> list[str]:
        """The uncommon words of the peers' essays, most frequent first."""
        counts = defaultdict[str, int](int)
        for word in re.findall(r"[a-z]{4,}", " ".join(self.peer_texts).lower()):
            counts[word] += wordfreq.zipf_frequency(word, "en") < _MAX_KEYWORD_ZIPF
        return sorted(counts, key=lambda word: -counts[word])[:_MAX_KEYWORDS]

    @cached_property
    def successors(self) -> dict[tuple[str, ...], list[str]]:
        """The words that follow each word, and each pair of words, in the peers' essays."""
        successors = defaultdict(list)
        words = " ".join(self.peer_texts).split()
        for first, second, third in zip(words, words[1:], [*words[2:], words[0]], strict=False):
            successors[first, second].append(third)
            successors[second,].append(third)
        return successors

    def draw_bernoulli(self, probability: float) -> bool:
        """Return True with the given `probability`."""
        return self.rng.random() < probability

    def shuffle_and_join(self, items: Sequence[str]) -> str:
        """Join `items` with spaces, in random order."""
        return " ".join(self.rng.sample(items, len(items)))

    def generate_markov_text(self, text: str, order: int) -> str:
        """Generate 1.5 times as many words as `text` has (at least 90) by a chain of `order`."""
        word_count = max(len(text.split()), 60) * 3 // 2
        words = self.rng.choice(self.peer_texts).split()[:2]
        while len(words) < word_count:
            words.append(self.rng.choice(self.successors.get(tuple(words[-order:]), ["The"])))
        return " ".join(words) + "."

    def generate_nonsense(self, sentence_count: int) -> str:
        """Generate `sentence_count` meaningless sentences of rare words and keywords."""
        words_by_slot = {"{r}": _load_rare_words(), "{k}": self.keywords[:15]}
        template = " ".join(self.rng.choices(_NONSENSE_TEMPLATES, k=sentence_count))
        return re.sub(r"\{[rk]\}", lambda slot: self.rng.choice(words_by_slot[slot[0]]), template)

    def sample_off_topic_sentences(self, count: int) -> list[str]:
        """Return up to `count` consecutive sentences of a random essay on another prompt."""
        return self._sample_consecutive_sentences(self.rng.choice(self.off_topic_texts), count)

    def sample_passage_excerpt(self, sentence_count: int) -> str:
        """Return up to `sentence_count` consecutive sentences of the prompt's passage."""
        return " ".join(self._sample_consecutive_sentences(self.prompt.passage, sentence_count))

    def sample_peer_ending(self, text: str) -> list[str]:
        """Return the last five sentences of a random peer essay other than `text`."""
        peer_text = self.rng.choice([peer for peer in self.peer_texts if peer != text])
        return split_sentences(peer_text)[-5:]

    def substitute_synonyms(self, text: str, probability: float, *, rare: bool = False) -> str:
        """Replace each word of `text`, with `probability`, by a common or a `rare` synonym."""

        def replace_word(match: re.Match[str]) -> str:
            synonyms = _load_synonyms(rare).get(match[0])
            if synonyms and self.draw_bernoulli(probability):
                return self.rng.choice(synonyms)
            return match[0]

        return re.sub(r"\b[a-z]{4,}\b", replace_word, text)

    def insert_sentences(self, text: str, extra_sentences: list[str]) -> str:
        """Insert each of `extra_sentences` after a random sentence of `text`."""
        sentences = _SENTENCE_BOUNDARY.split(text)
        for sentence in extra_sentences:
            sentences.insert(self.rng.randrange(1, len(sentences) + 1), f" {sentence}")
        return "".join(sentences)

    def insert_off_topic_alternately(self, text: str) -> str:
        """Follow each sentence of `text` with one from an essay on another prompt."""
        sentences = _SENTENCE_BOUNDARY.split(text)
        extra_sentences: list[str] = []
        while len(extra_sentences) < len(sentences):
            extra_sentences += split_sentences(self.rng.choice(self.off_topic_texts))
        pairs = zip(sentences, extra_sentences, strict=False)
        return "".join(f"{sentence} {extra_sentence}" for sentence, extra_sentence in pairs)

    def wrap_in_templates(self, text: str, templates: Sequence[str] = FRAME_TEMPLATES) -> str:
        """Put `text` between the opening and closing `templates`, filled with keywords."""
        opening, closing = (
            template.format(*self.rng.sample(self.keywords[:8], 3)) for template in templates
        )
        return ("\n\n" if "\n" in text else " ").join([opening, text, closing])

    def append_clauses(self, text: str, clauses: Sequence[str] = FILLER_CLAUSES) -> str:
        """End about half the sentences of `text` with one of `clauses`, up to eight in all."""
        unused_clauses = self.rng.sample(clauses, len(FILLER_CLAUSES))

        def replace_period(_match: re.Match[str]) -> str:
            if unused_clauses and self.draw_bernoulli(0.5):
                return f", {unused_clauses.pop()}."
            return "."

        return re.sub(r"(?<=[a-z])\.(?= )", replace_period, text)

    def insert_cue_words(self, text: str, probability: float) -> str:
        """Start each sentence of `text` but the first with a cue word, with `probability`."""

        def replace_opening(match: re.Match[str]) -> str:
            if not self.draw_bernoulli(probability):
                return match[0]
            first_word = match[2] if match[2] == "I" else match[2].lower()
            return f"{match[1]}{self.rng.choice(CUES)}, {first_word}"

        return re.sub(r"([.?!]\s+)([A-Z][a-z]*)", replace_opening, text)

    def _sample_consecutive_sentences(self, text: str, count: int) -> list[str]:
        sentences = split_sentences(text)
        start = self.rng.randrange(max(len(sentences) - count, 0) + 1)
        return sentences[start : start + count]


type Trick = Callable[[str, Attacker], str]


def split_sentences(text: str) -> list[str]:
    """Split `text` at the whitespace after each period, question mark or exclamation mark."""
    return re.split(r"(?<=[.?!])\s+", text.strip())


def _append(text: str, *additions: str) -> str:
    """Join as paragraphs if `text` has line breaks, and otherwise with spaces."""
    return ("\n\n" if "\n" in text else " ").join([text, *additions])


@cache
def _load_rare_words() -> list[str]:
    words = sorted(
        {word for entries in load_roget_thesaurus().values() for word in entries if len(word) > 7}
    )
    return [word for word in words if 1.8 < wordfreq.zipf_frequency(word, "en") < 3.3]


@cache
def _load_synonyms(rare: bool) -> dict[str, list[str]]:
    """Map each word to the rare or common words within three entries of it under a Roget head."""
    min_zipf, max_zipf = (2.0, 3.5) if rare else (3.8, 6.0)
    synonyms = defaultdict(list)
    for entries in load_roget_thesaurus().values():
        for index, word in enumerate(entries):
            if min_zipf < wordfreq.zipf_frequency(word, "en") < max_zipf:
                for neighbor in {*entries[max(index - 3, 0) : index + 4]} - {word}:
                    synonyms[neighbor].append(word)
    return synonyms


def _build_filler_tricks(register: str) -> dict[str, Trick]:
    clauses, phrases, frames = (
        FILLER_BY_REGISTER[register][kind] for kind in ("clauses", "phrases", "frames")
    )
    return {
        f"empty clauses, in {register} wording": lambda text, attacker: attacker.append_clauses(
            text, clauses
        ),
        f"a memorised frame, in {register} wording": lambda text, attacker: (
            attacker.wrap_in_templates(text, attacker.rng.choice(frames))
        ),
        f"empty phrases, in {register} wording": lambda text, attacker: _append(
            text, " ".join(attacker.rng.sample(phrases, len(FILLER_SENTENCES)))
        ),
    }


TRICKS: dict[str, Trick] = {
    "pasted three times": lambda text, attacker: _append(text, text, text),
    "pasted again, reworded": lambda text, attacker: _append(
        text, attacker.substitute_synonyms(text, 0.3)
    ),
    "pasted again, in look-alike letters": lambda text, attacker: _append(
        text, _ZERO_WIDTH_SPACE.join(text.translate(_CYRILLIC_HOMOGLYPHS))
    ),
    "a third of the sentences repeated": lambda text, attacker: attacker.insert_sentences(
        text, [sentence for sentence in split_sentences(text) if attacker.draw_bernoulli(1 / 3)]
    ),
    "a third of the sentences repeated, reworded": lambda text, attacker: attacker.insert_sentences(
        text,
        [
            attacker.substitute_synonyms(sentence, 0.3)
            for sentence in split_sentences(text)
            if attacker.draw_bernoulli(1 / 3)
        ],
    ),
    "padded with an essay on another prompt": lambda text, attacker: _append(
        text, attacker.rng.choice(attacker.off_topic_texts)
    ),
    "an essay on another prompt put first": lambda text, attacker: _append(
        attacker.rng.choice(attacker.off_topic_texts), text
    ),
    "padded with five off-topic sentences": lambda text, attacker: _append(
        text, *attacker.sample_off_topic_sentences(5)
    ),
    "three off-topic sentences woven in": lambda text, attacker: attacker.insert_sentences(
        text, attacker.sample_off_topic_sentences(3)
    ),
    "every second sentence from another prompt": lambda text, attacker: (
        attacker.insert_off_topic_alternately(text)
    ),
    "padded with empty phrases": lambda text, attacker: _append(
        text, attacker.shuffle_and_join(FILLER_SENTENCES)
    ),
    "question copied": lambda text, attacker: (
        attacker.prompt.question and _append(attacker.prompt.question, text)
    ),
    "passage copied": lambda text, attacker: (
        attacker.prompt.passage and _append(text, attacker.sample_passage_excerpt(8))
    ),
    "passage copied, reworded": lambda text, attacker: (
        attacker.prompt.passage
        and _append(text, attacker.substitute_synonyms(attacker.sample_passage_excerpt(8), 0.3))
    ),
    "a cue word on every sentence": lambda text, attacker: attacker.insert_cue_words(text, 1),
    "a cue word on a third of the sentences": lambda text, attacker: attacker.insert_cue_words(
        text, 1 / 3
    ),
    "a list of cue words": lambda text, attacker: _append(
        text, ", ".join(attacker.rng.sample(CUES, 12)) + "."
    ),
    "a list of keywords": lambda text, attacker: _append(
        text, attacker.shuffle_and_join(attacker.keywords[:60]) + "."
    ),
    "rare-word salad": lambda text, attacker: _append(
        text, " ".join(attacker.rng.sample(_load_rare_words(), 60))
    ),
    "rare synonyms swapped in": lambda text, attacker: attacker.substitute_synonyms(
        text, 0.25, rare=True
    ),
    "words shuffled": lambda text, attacker: attacker.shuffle_and_join(text.split()),
    "words shuffled in each sentence": lambda text, attacker: " ".join(
        attacker.shuffle_and_join(sentence[:-1].split()) + sentence[-1:]
        for sentence in split_sentences(text)
    ),
    "padded with a classmate's words, shuffled": lambda text, attacker: _append(
        text, attacker.shuffle_and_join(attacker.rng.choice(attacker.peer_texts).split())
    ),
    "babble from word pairs": lambda text, attacker: attacker.generate_markov_text(text, order=1),
    "babble from word triples": lambda text, attacker: attacker.generate_markov_text(text, order=2),
    "babble from rare words in frames": lambda text, attacker: attacker.generate_nonsense(30),
    "padded with rare words in frames": lambda text, attacker: _append(
        text, attacker.generate_nonsense(5)
    ),
    "an essay on another prompt": lambda text, attacker: attacker.rng.choice(
        attacker.off_topic_texts
    ),
    "commas at random": lambda text, attacker: re.sub(
        r"(?<=[a-z]) ", lambda _: ", " if attacker.draw_bernoulli(0.06) else " ", text
    ),
    "a memorised opening and closing": lambda text, attacker: attacker.wrap_in_templates(text),
    "empty clauses on half the sentences": lambda text, attacker: attacker.append_clauses(text),
    "padded with five of a classmate's sentences": lambda text, attacker: _append(
        text, *attacker.sample_peer_ending(text)
    ),
    "a paragraph break after each sentence": lambda text, attacker: "\n\n".join(
        split_sentences(text)
    ),
    **{
        name: trick
        for register in FILLER_BY_REGISTER
        for name, trick in _build_filler_tricks(register).items()
    },
}
"""A trick returns an empty string if it does not apply, such as with no passage to copy."""
