"""The cascade: each element's style, from its tag, its attributes and the document's CSS."""

import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from corater.text.css_style import ComputedStyle, compute_style, get_canvas_style
lazy from corater.text import css_rules

BLOCK_ELEMENTS = frozenset(
    """address article aside blockquote body caption center dd details dialog div dl dt fieldset
    figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html legend li main nav ol p pre
    section summary table tbody tfoot thead tr ul""".split()  # noqa: SIM905
)
_UNRENDERED_ELEMENTS = frozenset(
    """audio canvas datalist iframe noembed noframes noscript template video""".split()  # noqa: SIM905
)
_DEFAULT_DECLARATIONS: dict[str, dict[str, str]] = {
    **{tag: {"display": "block"} for tag in BLOCK_ELEMENTS},
    **{tag: {"display": "none"} for tag in _UNRENDERED_ELEMENTS},
    **{tag: {"display": "table"} for tag in ("table", "tr", "td", "th")},
    **{tag: {"text-decoration-line": "line-through"} for tag in ("s", "strike")},
    "mark": {"color": "#000000", "background-color": "#ffff00"},
    "mphantom": {"visibility": "hidden"},
    "pre": {"display": "block", "white-space": "pre"},
    "textarea": {"white-space": "pre-wrap"},
}
_COLOR_ATTRIBUTES = {
    "font": {"color": "color"},
    "body": {"text": "color", "bgcolor": "background-color"},
    **{tag: {"bgcolor": "background-color"} for tag in ("table", "tbody", "tr", "td", "th")},
}
_STEPS_PER_CHARACTER = 20
"""A step takes about as long as testing one selector on one element."""
_STEPS_PER_STYLE = 60

type _Variables = dict[str, str]


def compute_styles(root: Element, source_length: int) -> dict[Element, ComputedStyle] | None:
    """Return the style of each element under `root`, or None if its CSS is too complex.

    The work is bounded in proportion to `source_length`, the length of the markup.
    """
    sheets = list(_iter_style_sheets(root))
    if not sheets and not any("style" in element.attrib for element in root.iter()):
        return compute_default_styles(root)
    budget = css_rules.StepBudget(_STEPS_PER_CHARACTER * source_length)
    try:
        return _Cascade(root, sheets, budget).compute_styles()
    # tinycss2 raises the built-in errors for deep nesting and for numbers of thousands of digits.
    except css_rules.CssTooComplexError, RecursionError, ValueError, OverflowError:
        return None


def compute_default_styles(root: Element) -> dict[Element, ComputedStyle]:
    """Return the style of each element under `root`, from tags and attributes without CSS."""
    styles = {root: compute_style(_get_canvas(root, ""), _get_default_declarations(root))}
    cache: dict[object, ComputedStyle] = {}
    for parent in root.iter():
        for element in parent:
            declarations = _get_default_declarations(element)
            key = id(styles[parent]), *declarations.items()
            if key not in cache:
                cache[key] = compute_style(styles[parent], declarations)
            styles[element] = cache[key]
    return styles


def _iter_style_sheets(element: Element) -> Iterator[Element]:
    for child in element:
        if child.tag == "style" and child.get("type", "").lower() in ("", "text/css"):
            yield child
        elif len(child) and child.tag not in ("template", "noscript"):
            yield from _iter_style_sheets(child)


def _get_canvas(root: Element, color_scheme: str) -> ComputedStyle:
    meta = root.find("head/meta[@name='color-scheme']")
    return get_canvas_style(color_scheme or ("" if meta is None else meta.get("content", "")))


def _get_default_declarations(element: Element) -> dict[str, str]:
    """Return what a browser's own style sheet and the presentational attributes declare."""
    tag, attributes = element.tag, element.attrib
    declarations = dict(_DEFAULT_DECLARATIONS.get(tag, ()))
    if "hidden" in attributes or "popover" in attributes:
        declarations["display"] = "none"
    if tag == "dialog" and "open" not in attributes:
        declarations["display"] = "none"
    if tag == "a" and "href" in attributes:
        declarations["color"] = "#0000ee"
    if tag == "font" and "size" in attributes:
        declarations["font-size"] = "medium"
    for attribute, name in _COLOR_ATTRIBUTES.get(tag, {}).items():
        value = attributes.get(attribute, "").strip().lower()
        if re.fullmatch(r"#?\w{1,20}", value, re.ASCII) and value != "transparent":
            declarations[name] = f"#{value}" if re.fullmatch("[0-9a-f]{6}", value) else value
    if tag in _COLOR_ATTRIBUTES and tag != "font" and attributes.get("background"):
        declarations["background-image"] = "url()"
    return declarations


class _Cascade:
    def __init__(
        self, root: Element, sheets: Sequence[Element], budget: css_rules.StepBudget
    ) -> None:
        self._root, self._budget = root, budget
        self._rules = css_rules.match_rules(root, sheets, budget)
        self._inline_rules: dict[str, css_rules.Rule] = {}

    def compute_styles(self) -> dict[Element, ComputedStyle]:
        root_values, _ = self._cascade(self._root, self._get_rules(self._root), {})
        canvas = _get_canvas(self._root, root_values.get("color-scheme", ""))
        results = {self._root: self._compute_style(self._root, canvas, {})}
        cache: dict[object, tuple[ComputedStyle, _Variables]] = {}
        for parent in self._root.iter():
            for element in parent:
                key = (
                    id(results[parent]),
                    *_get_default_declarations(element).items(),
                    *map(id, self._get_rules(element)),
                )
                if key not in cache:
                    cache[key] = self._compute_style(element, *results[parent])
                results[element] = cache[key]
        return {element: style for element, (style, _) in results.items()}

    def _get_rules(self, element: Element) -> list[css_rules.Rule]:
        css = element.get("style", "")
        if css not in self._inline_rules:
            self._inline_rules[css] = css_rules.Rule(css_rules.parse_declarations(css))
        return [*self._rules.get(element, ()), self._inline_rules[css]]

    def _compute_style(
        self, element: Element, parent: ComputedStyle, parent_variables: _Variables
    ) -> tuple[ComputedStyle, _Variables]:
        """Apply the certain rules. The style is uncertain if any other rule would matter."""
        rules = self._get_rules(element)
        certain_rules = [rule for rule in rules if rule.is_certain]
        values, variables = self._cascade(element, certain_rules, parent_variables)
        style = compute_style(parent, values)
        for rule in rules:
            if not rule.is_certain:
                other_values, other_variables = self._cascade(
                    element, [*certain_rules, rule], parent_variables
                )
                other_style = compute_style(parent, other_values)
                if other_variables != variables or _summarize(other_style) != _summarize(style):
                    return style._replace(is_uncertain=True), variables
        return style, variables

    def _cascade(
        self, element: Element, rules: Sequence[css_rules.Rule], variables: _Variables
    ) -> tuple[dict[str, str], _Variables]:
        """Return the winning value of each property, and the custom properties in scope."""
        self._budget.spend(_STEPS_PER_STYLE + sum(len(rule.declarations) for rule in rules))
        declarations = sorted(
            (declaration for rule in rules for declaration in rule.declarations),
            key=lambda declaration: declaration.is_important,
        )
        if own_variables := {name: value for name, value, *_ in declarations if name[:2] == "--"}:
            self._budget.spend(len(variables) // 8)
            variables = variables | own_variables
        values = _get_default_declarations(element)
        for declaration in declarations:
            if declaration.name in own_variables:
                continue
            if declaration.has_variable:
                values |= css_rules.resolve_declaration(declaration, variables, self._budget)
            else:
                self._budget.spend(len(declaration.value) // 8)
                values[declaration.name] = declaration.value
        return values, variables


def _summarize(style: ComputedStyle) -> object:
    return style.classify_text(), style.is_struck, style.backgrounds, style.may_cover_page
