"""The registry of features, loaded from `features.toml`.

To add a feature, compute it in a stage and add its entry to that file. The learners' feature sets,
explanations and drift indicators are all derived from the entries.
"""

from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
lazy import tomllib

from corater.schema.record import Record
from corater.serialization.manifest import Method


class Unit(StrEnum):
    """What a feature's value measures. `ROOT_` units are square roots of the plain ones."""

    COUNT = "count"
    ROOT_COUNT = "root_count"
    RATE = "rate"
    """Occurrences per word."""
    ROOT_RATE = "root_rate"
    FRACTION = "fraction"
    ROOT_FRACTION = "root_fraction"
    PER_SENTENCE = "per_sentence"
    ROOT_PER_SENTENCE = "root_per_sentence"
    LETTERS = "letters"
    WORDS = "words"
    LOG_WORDS = "log_words"
    UNITLESS = "unitless"
    """No unit that a layperson would know. Explanations show a percentile instead."""


class Direction(StrEnum):
    """Whether a higher value of a feature indicates better writing."""

    POSITIVE = "positive"
    NEGATIVE = "negative"
    LEARNED = "learned"
    """Depends on the prompt: the correlation with the score in the training essays decides."""


class FeatureSpec(Record):
    """One entry of the registry."""

    name: str
    """As stored in models. A trailing `*` matches any suffix."""
    family: str
    """The group of features that shares one Shapley value in an explanation."""
    position: int
    """The entry's index in the file."""
    description: str
    """What is measured, in lower case. Explanations show it to students and parents."""
    unit: Unit
    methods: tuple[Method, ...] = ()
    """The methods whose learner always uses the feature. `ensemble` implies `neural`."""
    topic: str = ""
    """The row of an explanation's breakdown that the feature counts towards."""
    direction: Direction | None = None
    """None if the feature is never cited as a reason: it is part of another, or hard to explain."""
    higher_phrase: str | None = None
    """How a reason begins if the value is above average. Defaults to "More DESCRIPTION"."""
    lower_phrase: str | None = None
    """How a reason begins if the value is below average. Defaults to "Fewer DESCRIPTION"."""
    leads_topic: bool = False
    """Whether the feature is preferred as its topic's main feature. `position` breaks ties."""
    detects_padding: bool = False
    """Whether the kernel learner responds only to unusually high values, which suggest padding."""
    is_drift_indicator: bool = False
    """Whether a new model monitors the feature for population drift."""

    @property
    def label(self) -> str:
        """The description, capitalized."""
        return self.description[0].upper() + self.description[1:]


@cache
def list_features() -> tuple[FeatureSpec, ...]:
    """Return every entry of the registry, in file order."""
    families = tomllib.loads((files(__package__) / "features.toml").read_text(encoding="utf-8"))
    entries = (
        {"family": family, "name": name, **fields}
        for family, features in families.items()
        for name, fields in features.items()
    )
    return tuple(FeatureSpec(position=index, **entry) for index, entry in enumerate(entries))


@cache
def get_feature(name: str) -> FeatureSpec:
    """Return the entry that matches the feature `name`, or raise KeyError."""
    for feature in list_features():
        if feature.name == name or (feature.name.endswith("*") and fnmatchcase(name, feature.name)):
            return feature
    raise KeyError(f"feature {name!r} has no entry in corater/features/features.toml")


def list_padding_features() -> tuple[str, ...]:
    """Return the names of the features that detect padding."""
    return tuple(feature.name for feature in list_features() if feature.detects_padding)


def list_drift_indicators() -> tuple[str, ...]:
    """Return the names of the features that a new model monitors for population drift."""
    return tuple(feature.name for feature in list_features() if feature.is_drift_indicator)
