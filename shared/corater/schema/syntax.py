"""The kinds of the parse stage's spans. The numbers are stored in models: never reuse one."""

from enum import IntEnum


class Syntax(IntEnum):
    """The kind of a chunk, clause or verb construction."""

    NOUN_CHUNK = 1
    VERB_CHUNK = 2
    PREPOSITIONAL_CHUNK = 3
    COMPLEMENT_CLAUSE = 4
    INFINITIVE_CLAUSE = 5
    SUBORDINATE_CLAUSE = 6
    RELATIVE_CLAUSE = 7
    SUBJUNCTIVE_AUXILIARY = 8
    PASSIVE = 9

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


CLAUSES = (
    Syntax.COMPLEMENT_CLAUSE,
    Syntax.INFINITIVE_CLAUSE,
    Syntax.SUBORDINATE_CLAUSE,
    Syntax.RELATIVE_CLAUSE,
)


class Usage(IntEnum):
    """The kind of an error of grammar, word use or mechanics."""

    AGREEMENT = 1
    VERB_FORM = 2
    ARTICLE = 3
    NOUN_NUMBER = 4
    PRONOUN = 5
    FRAGMENT = 6
    RUN_ON = 7
    CONFUSED_WORD = 8
    PREPOSITION = 9
    DOUBLE_NEGATIVE = 10
    DOUBLE_COMPARATIVE = 11
    INFORMAL = 12
    APOSTROPHE = 13
    DOUBLED_WORD = 14
    COMPOUND = 15
    CAPITAL = 16
    PUNCTUATION = 17
    SPACING = 18


GRAMMAR = tuple(kind for kind in Usage if kind <= Usage.RUN_ON)
WORD_USE = tuple(kind for kind in Usage if Usage.CONFUSED_WORD <= kind <= Usage.INFORMAL)
MECHANICS = tuple(kind for kind in Usage if Usage.APOSTROPHE <= kind <= Usage.SPACING)
