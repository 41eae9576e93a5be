"""Parse submitted HTML into a tree, keeping as text each `<` that the student typed."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple
lazy from xml.etree.ElementTree import Element, SubElement

lazy from lxml import etree

from corater.text.html import TAG_NAME

_OFTEN_UNCLOSED_ELEMENT = re.compile(
    "p|div|h[1-6]|li|[uo]l|blockquote|pre|hr|table|t[rdh]|tbody|thead|section|article|body|html"
    "|center|br|wbr|img|meta|[abiu]|em|strong|span|font|su[bp]|small|mark|ins|code|o:p"
)
"""Any other element needs an end tag or an attribute to count as markup."""
_RAW_TEXT_ELEMENTS = (
    "title",
    "script",
    "style",
    "textarea",
    "iframe",
    "xmp",
    "noembed",
    "noframes",
)
"""Elements whose content is not parsed. Without an end tag, each would consume all later text."""
_FORMATTING_ELEMENTS = frozenset(
    "a b big code em font i nobr s small strike strong tt u".split()  # noqa: SIM905
)
"""A browser reopens these in each following paragraph, until it meets their end tag."""
_HEAD_ELEMENTS = ("base", "link", "meta", "style", "title")
_ALIAS_PREFIX = "corater-"
"""Hides a tag's name from libxml2, which drops the text after `</html>`, and which ends a
formatting element at `<p>`."""
_MAX_DEPTH = 250
"""The parser is restarted when more than this many elements are open. That keeps the time linear,
since the parser searches the open elements at each stray end tag."""

_VALUE = r"""(?:"[^"<]*+"|'[^'<]*+'|"[^">]*+"|[^\s<>]++)"""
_TAG = re.compile(
    r"(?P<sheet><style\b[^<>]*+>(?:[^<]++|<(?!/?style\b))*+</style\s*+>)"
    rf"|<(?P<end>/)?(?P<name>{TAG_NAME})(?P<attributes>(?:\s*+[\w:@.-]++(?:\s*+=\s*+{_VALUE})?)*+)"
    r"\s*+(?P<empty>/)?>"
    r"|(?P<comment><!--(?s:(?!<!--|-->).)*+-->|<!\[(?:if [^<>\]]*+|endif)\]>"
    r"|<(?:!doctype|\?xml)[^<>]*+>)|<",
    re.IGNORECASE,
)
"""Matches a whole style sheet, a tag, a comment or declaration, or else a lone `<`."""
_ATTRIBUTE = re.compile(r"""[\w-]\s*+=\s*+["'\w#]|\b(?:data-|contenteditable|hidden|nowrap)""")
"""Matches `name=value` or a common valueless attribute, but not plain words."""
_PROSE_COMMENT = re.compile(r"<!--\s*+([\w'\",.]++\s++\w[^<]*)-->")
"""Matches a comment that starts with two words, unlike the markers that editors leave."""
_END_TAG = re.compile(rf"</({TAG_NAME})\s*+>", re.IGNORECASE)


class HtmlTree(NamedTuple):
    """A parsed document. Its text, unlike its attributes, keeps its character references."""

    root: Element
    has_paragraphs: bool
    """Whether elements mark the paragraphs, so that a newline in the source is only a space."""
    unclosed_names: frozenset[str]
    """The formatting elements that lack an end tag somewhere, and so reach further in a browser."""
    is_flattened: bool
    """Whether elements were nested too deeply, so that some have lost their ancestors."""


def parse_html(text: str) -> HtmlTree | None:
    """Parse the HTML in `text`, or return None if it has no markup."""
    sanitizer = _TagSanitizer(text)
    text = re.sub(r"(?i)(<br ?/?>) *+\r?\n", r"\1", text)
    document = _TAG.sub(sanitizer.sanitize_tag, text.replace("&", "&amp;"))
    if not sanitizer.has_markup:
        return None
    builder, is_flattened = _TreeBuilder(), False
    parser = etree.HTMLParser(target=builder)
    parser.feed("<body>")
    for fragment in re.split("(?=<)", document):
        if builder.depth > _MAX_DEPTH:
            is_flattened = True
            parser.close()
            parser.feed("<body>")
        parser.feed(fragment)
    parser.close()
    has_paragraphs = not sanitizer.closed_names.isdisjoint(("p", "div"))
    return HtmlTree(builder.root, has_paragraphs, frozenset(+sanitizer.open_counts), is_flattened)


class _TagSanitizer:
    def __init__(self, text: str) -> None:
        self.closed_names = {name.lower() for name in _END_TAG.findall(text)}
        self.open_counts = Counter[str]()
        self.has_markup = False

    def sanitize_tag(self, tag: re.Match[str]) -> str:
        """Prepare a match of `_TAG` for the parser: drop markers and declarations, and escape a
        `<` that starts no markup, as in `a <b and c> d` and `vector<int>`."""
        name = (tag["name"] or "").lower()
        if tag[0] == "<" or (name and not _is_markup(tag, name, self.closed_names)):
            return tag[0].replace("<", "&lt;")
        self.has_markup = True
        if tag["comment"] and (prose := _PROSE_COMMENT.fullmatch(tag[0])):
            return f"<comment>{prose[1].strip()}</comment>"
        if tag["comment"]:  # a comment on a line of its own must not leave a blank line
            return " " if tag.string.startswith("\n", tag.end()) else ""
        if name == "plaintext":  # the parser would not parse what follows
            return "<hr>"
        if name in _RAW_TEXT_ELEMENTS and name not in self.closed_names:
            return ""
        attributes = (tag["attributes"] or "").replace("&amp;", "&")
        if name in ("html", "body"):
            return f"<{_ALIAS_PREFIX}{name}{attributes}></{_ALIAS_PREFIX}{name}>"
        if name in _FORMATTING_ELEMENTS and not tag["empty"]:
            self.open_counts[name] += -1 if tag["end"] else 1
            return f"<{tag['end'] or ''}{_ALIAS_PREFIX}{name}{attributes}>"
        return tag[0].replace("&amp;", "&")


def _is_markup(tag: re.Match[str], name: str, closed_names: set[str]) -> bool:
    if name in closed_names or tag["empty"]:
        return True
    if tag["attributes"]:
        return _ATTRIBUTE.search(tag["attributes"]) is not None
    # A one-letter tag directly after a word is a type argument, as in `List<U>`.
    is_type_argument = len(name) == 1 and tag.string[tag.start() - 1 : tag.start()].isalnum()
    return name == "p" or (
        not is_type_argument and _OFTEN_UNCLOSED_ELEMENT.fullmatch(name) is not None
    )


class _TreeBuilder:
    """An lxml parser target that builds one `html` element, however often the parser restarts.

    lxml fixes the names and the parameters of `start`, `end`, `data` and `close`.
    """

    def __init__(self) -> None:
        self.root = Element("html")
        self._head, self._body = SubElement(self.root, "head"), SubElement(self.root, "body")
        self._open_elements = [self._body]
        self._pending_texts: list[str] = []

    @property
    def depth(self) -> int:
        return len(self._open_elements)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        parent = self._open_elements[-1]
        name = tag.removeprefix(_ALIAS_PREFIX)
        if name in ("html", "body"):  # as in a browser, a repeated tag only adds attributes
            for key, value in attributes.items():
                (self.root if name == "html" else self._body).attrib.setdefault(key, value)
            if name != tag:
                self._pending_texts.append("\n\n")
            self._open_elements.append(parent)
            return
        self._flush_text()
        if name in _HEAD_ELEMENTS and not len(self._body):
            parent = self._head
        self._open_elements.append(SubElement(parent, name, dict(attributes)))

    def end(self, tag: str) -> None:
        self._flush_text()
        self._open_elements.pop()

    def data(self, text: str) -> None:
        self._pending_texts.append(text)

    def close(self) -> None:
        self._flush_text()
        del self._open_elements[1:]

    def _flush_text(self) -> None:
        if self._pending_texts:
            text, parent = "".join(self._pending_texts), self._open_elements[-1]
            self._pending_texts.clear()
            if len(parent):
                parent[-1].tail = (parent[-1].tail or "") + text
            else:
                parent.text = (parent.text or "") + text
