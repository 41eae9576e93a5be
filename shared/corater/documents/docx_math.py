"""Write a Word document's equations and symbol characters as a student would type them."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from corater.documents.docx_styles import get_attribute
from corater.documents.runs import is_pictogram_font

type MathPart = str | Element
"""Literal text, or an element that is still to be read."""

_SCRIPT_PREFIXES = frozendict(sub="_", sup="^", lim="_")
_SYMBOL_FONT_CHARACTERS = str.maketrans(
    "ABCDEFGHIKLMNOPQRSTUWXYZabcdefghiklmnopqrstuwxyz"
    "\xa2\xa3\xa5\xac\xae\xb3\xb4\xb7\xb8\xb9\xba\xbb\xbc\xbe\xd6\xd7\xde\xe5\xf2",
    "ΑΒΧΔΕΦΓΗΙΚΛΜΝΟΠΘΡΣΤΥΩΞΨΖαβχδεφγηικλμνοπθρστυωξψζ′≤∞←→≥×•÷≠≡≈…—√⋅⇒∑∫",  # noqa: RUF001
)
_SYMBOL_CODE_OFFSET = 0xF000
"""Word stores the characters of a symbol font in the Private Use Area, from this code point."""


def expand_math(element: Element) -> Iterator[MathPart]:
    """Yield the parts of `element`, which is inside an equation, in linear form such as `3/4`."""
    match element.tag:
        case "f":
            yield from _group_operand(element.find("num"))
            yield "/"
            yield from _group_operand(element.find("den"))
        case "rad":
            yield from _group_operand(element.find("deg"))
            yield "√"
            yield from _group_operand(element.find("e"))
        case "d":
            yield _get_character(element, "dPr/begChr", "(")
            yield from _join_elements(
                element.findall("e"), _get_character(element, "dPr/sepChr", "|")
            )
            yield _get_character(element, "dPr/endChr", ")")
        case "nary":
            yield _get_character(element, "naryPr/chr", "∫")
            yield from (child for child in element if child.tag in _SCRIPT_PREFIXES)
            yield " "
            yield from element.findall("e")
        case "func":
            yield from _join_elements([child for child in element if child.tag != "funcPr"], " ")
        case "eqArr" | "mr":
            yield from _join_elements(element.findall("e"), ", ")
        case "m":
            yield from _join_elements(element.findall("mr"), "; ")
        case tag if tag in _SCRIPT_PREFIXES:
            if operand := _group_operand(element):
                yield _SCRIPT_PREFIXES[tag]
                yield from operand
        case _:
            yield from element


def decode_symbol(symbol: Element) -> str | None:
    """Return the character that `symbol`, a `sym` element, draws, or None for a pictogram."""
    font_name, code = symbol.get("font", ""), int(symbol.get("char", "20"), 16)
    if is_pictogram_font(font_name):
        return None
    character = chr(code - _SYMBOL_CODE_OFFSET if code >> 8 == _SYMBOL_CODE_OFFSET >> 8 else code)
    return character.translate(_SYMBOL_FONT_CHARACTERS) if font_name == "Symbol" else character


def _group_operand(operand: Element | None) -> list[MathPart]:
    """Return the children of `operand`, in parentheses unless they form one number or name."""
    children = [] if operand is None else [child for child in operand if child.tag[-2:] != "Pr"]
    text = "".join(child.findtext("t", "") if child.tag == "r" else " " for child in children)
    is_atomic = text.replace(".", "").isalnum() or [child.tag for child in children] == ["d"]
    return [*children] if is_atomic or not text else ["(", *children, ")"]


def _join_elements(elements: list[Element], separator: str) -> Iterator[MathPart]:
    for index, element in enumerate(elements):
        if index:
            yield separator
        yield element


def _get_character(element: Element, path: str, default: str) -> str:
    setting = element.find(path)
    return default if setting is None else get_attribute(setting)
