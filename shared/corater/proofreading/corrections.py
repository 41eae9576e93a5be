"""Conversion of one token's edit to a finding, with its error kind and its correction."""

from corater.proofreading.edits import WORD_FORM_EDITS, Edit
from corater.proofreading.types import Finding, ProofreadText, match_case
from corater.schema import tags
from corater.stages.parse.grammar_rules import VOWEL_SOUND
from corater.text.spelling_correction import is_likely_typo

_EDITS_BY_KIND = {
    "wording": (Edit.KEEP, Edit.REWORD),
    "agreement": (Edit.AGREE,),
    "verb_form": (Edit.BASE, Edit.ING, Edit.PARTICIPLE, Edit.ADD_TO),
    "noun_number": (Edit.SINGULAR, Edit.PLURAL),
    "word_form": (Edit.ADVERB, Edit.ADJECTIVE),
    "apostrophe": (Edit.POSSESSIVE,),
    "confused_word": (Edit.CONFUSED,),
    "punctuation": (Edit.COMMA_AFTER,),
    "run_on": (Edit.SPLICE, Edit.RUN_ON),
    "article": (Edit.ADD_THE, Edit.ADD_A),
    "missing_word": (Edit.ADD_BE, Edit.ADD_SUBJECT),
    "preposition": tuple(edit for edit in Edit if edit >= Edit.ADD_OF),
}
_KIND_BY_EDIT = {edit: kind for kind, edits in _EDITS_BY_KIND.items() for edit in edits}
_INSERTED_WORDS = {Edit.ADD_THE: "the", Edit.ADD_A: "a", Edit.ADD_TO: "to", Edit.ADD_OF: "of"}


def build_finding(edit: Edit, text: ProofreadText, index: int) -> Finding:
    """Return the finding for applying `edit` to the token of `text` at `index`.

    If `edit` changes the form of a word that is probably misspelled, the finding is an uncertain
    misspelling instead: "posses" is seldom the plural of "posse".
    """
    word, scored_word = text.words[index], text.scored_words[index]
    is_whole_word = not (text.is_clitic(index) or text.is_clitic(index + 1))
    is_inflection = edit in WORD_FORM_EDITS and edit != Edit.CONFUSED
    if is_inflection and is_whole_word and scored_word.islower() and is_likely_typo(scored_word):
        return Finding(index, index + 1, "spelling", is_certain=False)
    kind = _KIND_BY_EDIT.get(edit) or _classify_deletion(word.lower(), text.tokens.tags[index])
    correction = _compute_correction(edit, text, index)
    if edit == Edit.RUN_ON:
        index -= 1  # annotate the word after which the period belongs
    return Finding(
        index,
        index + 1,
        kind,
        None if correction == word else correction,
        message_key=edit.name.lower(),
    )


def _classify_deletion(word: str, tag: str) -> str:
    if word in ("a", "an", "the"):
        return "article"
    if tag in tags.PUNCTUATION:
        return "punctuation"
    return "preposition" if tag == tags.Tag.IN else "extra_word"


def _compute_correction(edit: Edit, text: ProofreadText, index: int) -> str | None:
    """Return the token's replacement: "" to delete it, or None if the edit implies no text."""
    word, starts_sentence = text.words[index], index in text.sentence_starts
    if edit in WORD_FORM_EDITS:
        if edit == Edit.AGREE and index and text.words[index - 1].lower() == "i":
            word = {"is": "am", "are": "am"}.get(word, word)
            if word == "am":
                return word
        correction = WORD_FORM_EDITS[edit](word.lower())
        return correction and match_case(word, correction)
    if edit in _INSERTED_WORDS:
        inserted_word = (
            "an"
            if edit == Edit.ADD_A and VOWEL_SOUND.match(word.lower())
            else _INSERTED_WORDS[edit]
        )
        if starts_sentence and word.istitle():
            is_proper_noun = text.tokens.tags[index] in tags.PROPER_NOUN
            return f"{inserted_word.title()} {word if is_proper_noun else word.lower()}"
        return f"{inserted_word} {word}"
    if edit >= Edit.USE_TO:
        return match_case(word, edit.name.removeprefix("USE_").lower())
    if edit == Edit.COMMA_AFTER:
        return f"{word},"
    return "" if edit == Edit.DROP and not starts_sentence else None
