"""A matcher for many short patterns of words and tags. `data/usage.txt` documents their syntax.

A slot is the part of a pattern that matches one token. Every slot of every pattern is one bit of a
big integer, and a token is represented by the mask of the slots that it matches. The shift-and
algorithm then advances all the patterns at once, in one pass over the tokens.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product

from corater.schema.payload import Span

_MAX_OPTIONAL_SLOTS = 3
"""Each optional slot doubles the number of patterns that a rule expands to."""
_MAX_SLOTS = 20_000


class PatternMatcher:
    """Matches compiled patterns against a sequence of tokens.

    Args:
        rules: Pairs of a kind, which labels the matches, and a pattern.
        word_classes: The words for which each `$name` in a pattern stands.

    Raises:
        ValueError: A pattern is malformed, or there are too many slots.
        KeyError: A pattern refers to an unknown word class.
    """

    def __init__(
        self, rules: Iterable[tuple[int, str]], word_classes: Mapping[str, Sequence[str]]
    ) -> None:
        self._word_classes = word_classes
        self._slots_by_word: dict[str, int] = defaultdict(int)
        self._slots_by_tag: dict[str, int] = defaultdict(int)
        # Negated slots match every word or tag that they do not list. A wildcard lists none.
        self._negated_word_slots = self._negated_tag_slots = 0
        self._first_slots = self._last_slots = 0
        self._slot_count = 0
        self._spans_by_last_slot: dict[int, Span] = {}
        """Each pattern's bracketed span, relative to the pattern's last token."""
        for kind, pattern in rules:
            for elements in _expand_optional_slots(pattern):
                self._add_pattern(kind, elements)

    def _add_pattern(self, kind: int, elements: list[str]) -> None:
        """Add a pattern, whose `elements` are its slots and its two brackets."""
        start, end = elements.index("["), elements.index("]") - 1
        slots = [element for element in elements if element not in ("[", "]")]
        if not 0 <= start < end:
            raise ValueError(f"pattern {' '.join(elements)!r} has no slot between its brackets")
        if self._slot_count > _MAX_SLOTS:
            raise ValueError(
                f"the patterns have {self._slot_count} slots; at most {_MAX_SLOTS} fit"
            )
        self._first_slots |= 1 << self._slot_count
        for slot in slots:
            self._add_slot(slot, 1 << self._slot_count)
            self._slot_count += 1
        last_slot, last_offset = self._slot_count - 1, len(slots) - 1
        self._last_slots |= 1 << last_slot
        self._spans_by_last_slot[last_slot] = (start - last_offset, end - last_offset, kind)

    def _add_slot(self, slot: str, bit: int) -> None:
        words, _, tags = slot.partition("/")
        if words.startswith("!") or words in ("", "*"):
            self._negated_word_slots |= bit
        if tags.startswith("!") or not tags:
            self._negated_tag_slots |= bit
        for option in words.removeprefix("!").split("|") if words != "*" else ():
            for word in self._word_classes[option[1:]] if option.startswith("$") else [option]:
                self._slots_by_word[word] |= bit
        for tag in tags.removeprefix("!"):
            self._slots_by_tag[tag] |= bit

    def compute_slot_mask(self, keys: Iterable[str], tag: str) -> int:
        """Return the mask of the slots that match a token with this `tag` and any of `keys`."""
        word_slots = 0
        for key in keys:
            word_slots |= self._slots_by_word.get(key, 0)
        tag_slots = self._slots_by_tag.get(tag, 0)
        return (word_slots ^ self._negated_word_slots) & (tag_slots ^ self._negated_tag_slots)

    def find_spans(self, slot_masks: Iterable[int], first_index: int = 0) -> Iterator[Span]:
        """Yield the bracketed span of each match.

        Args:
            slot_masks: Each token's result from `compute_slot_mask`.
            first_index: The index of the first token, from which the spans are numbered.
        """
        first_slots, last_slots = self._first_slots, self._last_slots  # locals are faster
        state = 0
        for index, slot_mask in enumerate(slot_masks, first_index):
            state = (state << 1 | first_slots) & slot_mask
            if completed_slots := state & last_slots:
                while completed_slots:
                    last_slot = completed_slots.bit_length() - 1
                    completed_slots ^= 1 << last_slot
                    start, end, kind = self._spans_by_last_slot[last_slot]
                    yield index + start, index + end, kind


def _expand_optional_slots(pattern: str) -> Iterator[list[str]]:
    """Yield the pattern's elements, with and without each `{optional}` slot."""
    elements = pattern.replace("[", " [ ").replace("]", " ] ").split()
    options = [
        (element[1:-1], "") if element[0] + element[-1] == "{}" else (element,)
        for element in elements
    ]
    optional_count = sum(len(option) > 1 for option in options)
    if optional_count > _MAX_OPTIONAL_SLOTS:
        raise ValueError(
            f"pattern {pattern!r} has {optional_count} optional slots; "
            f"expected at most {_MAX_OPTIONAL_SLOTS}"
        )
    return (list(filter(None, combination)) for combination in product(*options))
