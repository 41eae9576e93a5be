"""The labels of discourse cues. The numbers are stored in models: never reuse one."""

from enum import IntEnum

from corater.schema.record import Ints


class Relation(IntEnum):
    """Quirk's conjunctive relations, then the classes of term that signal argument itself."""

    ENUMERATION = 1
    ADDITION = 2
    SIMILARITY = 3
    SUMMARY = 4
    EXAMPLE = 5
    REFORMULATION = 6
    RESULT = 7
    INFERENCE = 8
    CONTRAST = 9
    CONCESSION = 10
    TRANSITION = 11
    TIME = 12
    CAUSE = 13
    CONDITION = 14
    BELIEF = 15
    EVIDENCE = 16
    HEDGE = 17
    EMPHASIS = 18

    @property
    def label(self) -> str:
        return self.name.lower()


class CueRole(IntEnum):
    """Whether a cue continues the current argument or opens a new one."""

    DEVELOPMENT = 0
    INITIAL = 1

    @property
    def label(self) -> str:
        return "opens an argument" if self else "develops an argument"


_ROLE_COUNT = len(CueRole)


def encode_cue(relation: Relation, role: CueRole) -> int:
    """Pack `relation` and `role` into one integer, the `kind` of the cue's span."""
    return relation * _ROLE_COUNT + role


def decode_cue[Kinds: (int, Ints)](kinds: Kinds) -> tuple[Kinds, Kinds]:
    """Unpack `kinds`, an integer or an array, into the values of `Relation` and `CueRole`."""
    return kinds // _ROLE_COUNT, kinds % _ROLE_COUNT
