"""The word lists and rules of the parse stage that a model stores."""

from typing import Self

from pydantic import Field

from corater.data_files import read_data_file
from corater.schema.record import Record
from corater.text.lemmatizer import KNOWN_WORD_COUNT
from corater.text.lexicon import list_frequent_words


class Lexicon(Record):
    """The contents of the files in `data/`, without the comments that explain their formats.

    A model stores its own copy, so a change to the files does not change its scores.
    """

    classes: str = Field(repr=False, max_length=100_000)
    lemmas: str = Field(repr=False, max_length=100_000)
    usage: str = Field(repr=False, max_length=100_000)
    known_words: str = Field(alias="known", repr=False, max_length=1_000_000)
    """Common English words by descending frequency. The lemmatizer prefers these as lemmas."""

    @classmethod
    def from_package(cls) -> Self:
        """Load the word lists that ship with this release."""
        return cls(
            classes=read_data_file(__package__, "classes"),
            lemmas=read_data_file("corater.text", "lemmas"),
            usage=read_data_file(__package__, "usage"),
            known_words=" ".join(list_frequent_words(KNOWN_WORD_COUNT)),
        )
