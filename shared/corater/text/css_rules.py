"""Parse style sheets with tinycss2, and match their selectors with cssselect2, within a budget."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import cssselect2
import tinycss2

from corater.text.css_media import evaluate_media_query
from corater.text.css_values import PROPERTIES, expand_declaration

type _Node = Any
"""A node of tinycss2's syntax tree. The library has no type annotations."""

_MAX_SELECTOR_LENGTH = 2000
_CONDITIONAL_RULES = ("supports", "layer", "container", "scope")
"""At-rules whose content is read, but whose condition or priority is not evaluated."""
_SEARCH_OPERATOR = re.compile(r"(?<![>+~,]) (?![>+~,])|~|has\(", re.IGNORECASE)
"""Matches the parts of a selector that search an element's ancestors, siblings or descendants."""
_VARIABLE_REFERENCE = re.compile(r"\bvar\(", re.IGNORECASE)


class CssTooComplexError(Exception):
    """Evaluating a document's CSS would take more than linear time."""


class StepBudget:
    """Counts steps of work. Unlike a timeout, it gives the same result on every machine."""

    def __init__(self, step_count: int) -> None:
        self._remaining_steps = step_count

    def spend(self, step_count: int) -> None:
        """Deduct `step_count`, and raise `CssTooComplexError` if the budget is exhausted."""
        self._remaining_steps -= step_count
        if self._remaining_steps < 0:
            raise CssTooComplexError


class Declaration(NamedTuple):
    """A longhand or a custom property, or else a property whose value refers to a variable."""

    name: str
    value: str
    is_important: bool = False
    has_variable: bool = False


class Rule(NamedTuple):
    """The declarations of a style rule."""

    declarations: tuple[Declaration, ...]
    is_certain: bool = True
    """False if the rule's condition or selector could be evaluated only in part."""


def parse_declarations(css: str) -> tuple[Declaration, ...]:
    """Return the declarations of the `style` attribute `css` that bear on visibility."""
    return tuple(_iter_declarations(tinycss2.parse_blocks_contents(css, skip_comments=True)))


def _iter_declarations(nodes: Iterable[_Node]) -> Iterator[Declaration]:
    for node in nodes:
        if node.type != "declaration":
            continue
        is_custom = node.name.startswith("--")
        name = node.name if is_custom else node.lower_name.removeprefix("-webkit-")
        if not is_custom and name not in PROPERTIES:
            continue
        value = tinycss2.serialize(node.value)
        has_variable = _VARIABLE_REFERENCE.search(value) is not None
        if is_custom or has_variable:
            yield Declaration(name, value, node.important, has_variable)
        else:
            for longhand in expand_declaration(name, _split_components(node.value)).items():
                yield Declaration(*longhand, node.important)


def _split_components(tokens: Iterable[_Node]) -> list[str]:
    return [token.serialize().lower() for token in tokens if token.type != "whitespace"]


def resolve_declaration(
    declaration: Declaration, variables: dict[str, str], budget: StepBudget
) -> dict[str, str]:
    """Return the longhands of `declaration`, with the custom properties in `variables` substituted.

    The work is charged to `budget`. As in a browser, an invalid result means `unset`.
    """

    def substitute(tokens: Sequence[_Node], active_names: frozenset[str]) -> str:
        parts = []
        for token in tokens:
            if token.type != "function":
                parts.append(token.serialize())
            elif token.lower_name != "var":
                parts.append(f"{token.name}({substitute(token.arguments, active_names)})")
            else:
                name, has_fallback, fallback = tinycss2.serialize(token.arguments).partition(",")
                name = name.strip()
                try:
                    if name in active_names:
                        raise KeyError(name)
                    parts.append(substitute(tokenize(variables[name]), active_names | {name}))
                except KeyError:
                    if not has_fallback:
                        raise
                    parts.append(substitute(tokenize(fallback), active_names))
        return "".join(parts)

    def tokenize(css: str) -> list[_Node]:
        budget.spend(20 + 2 * len(css))
        return list(tinycss2.parse_component_value_list(css, skip_comments=True))

    try:
        tokens = tokenize(substitute(tokenize(declaration.value), frozenset()))
    except KeyError:
        tokens = []
    longhands = expand_declaration(declaration.name, _split_components(tokens))
    return longhands or expand_declaration(declaration.name, ["unset"])


def match_rules(
    root: Element, sheets: Iterable[Element], budget: StepBudget
) -> dict[Element, list[Rule]]:
    """Return the rules that match each element under `root`, by ascending priority.

    `sheets` are the `style` elements in document order. The work is charged to `budget`.
    """
    matcher = _RuleMatcher(budget)
    for sheet in sheets:
        if (applies := evaluate_media_query(sheet.get("media", ""))) is not False:
            nodes = tinycss2.parse_stylesheet(sheet.text or "", skip_comments=True)
            matcher.add_rules(nodes, "", is_certain=bool(applies))
    if not matcher.order:
        return {}
    root_wrapper = _BudgetedElement.from_html_root(root)
    root_wrapper.budget = budget
    return {
        wrapper.etree_element: [rule for *_, rule in matcher.match(wrapper)]
        for wrapper in root_wrapper.iter_subtree()
    }


class _RuleMatcher(cssselect2.Matcher):  # type: ignore[misc]
    def __init__(self, budget: StepBudget) -> None:
        super().__init__()
        self._budget = budget

    def add_rules(self, nodes: Sequence[_Node], selector_list: str, *, is_certain: bool) -> None:
        """Add a block's declarations under `selector_list`, and then its nested rules."""
        if selector_list and (declarations := tuple(_iter_declarations(nodes))):
            self._add_rule(selector_list, Rule(declarations, is_certain))
        for node in nodes:
            applies: bool | None = True
            inner_selectors = selector_list
            if node.type == "qualified-rule":
                inner_selectors = self._nest_selectors(node.prelude, selector_list)
            elif node.type != "at-rule" or node.content is None:
                continue
            elif node.lower_at_keyword == "media":
                applies = evaluate_media_query(tinycss2.serialize(node.prelude))
            else:
                applies = None if node.lower_at_keyword in _CONDITIONAL_RULES else False
            if applies is not False:
                inner_nodes = tinycss2.parse_blocks_contents(node.content, skip_comments=True)
                self.add_rules(
                    inner_nodes, inner_selectors, is_certain=is_certain and bool(applies)
                )

    def _nest_selectors(self, prelude: Sequence[_Node], outer_selectors: str) -> str:
        if not outer_selectors:
            return str(tinycss2.serialize(prelude))
        self._budget.spend(len(prelude) * len(outer_selectors))
        return ",".join(
            (selector if "&" in selector else f"& {selector}").replace(
                "&", f":is({outer_selectors.strip()})"
            )
            for selector in map(tinycss2.serialize, _split_selectors(prelude))
        )

    def _add_rule(self, selector_list: str, rule: Rule) -> None:
        self._budget.spend(5 * len(selector_list))
        selectors = []
        for tokens in _split_selectors(tinycss2.parse_component_value_list(selector_list)):
            source = " ".join(tinycss2.serialize(tokens).split())
            if len(source) > _MAX_SELECTOR_LENGTH:
                raise CssTooComplexError
            # cssselect2 nests an `any()` for each search, and CPython compiles its argument twice.
            self._budget.spend(10 * 2 ** len(_SEARCH_OPERATOR.findall(source)))
            selectors.append(_compile_selector(tokens))
            if selectors[-1] is None and (wider := _compile_selector(_strip_pseudos(tokens))):
                self.add_selector(wider, rule._replace(is_certain=False))
        # One selector that a browser rejects voids its whole list.
        is_certain = rule.is_certain and None not in selectors
        for selector in filter(None, selectors):
            if selector.pseudo_element in (None, "first-line"):
                applies_in_full = is_certain and selector.pseudo_element is None
                self.add_selector(selector, rule._replace(is_certain=applies_in_full))

    def add_relevant_selectors(
        self, element: Any, selectors: list[Any], matches: list[Any]
    ) -> None:
        """Override cssselect2's method, to charge each selector that is tested."""
        self._budget.spend(len(selectors))
        super().add_relevant_selectors(element, selectors, matches)


def _split_selectors(tokens: Iterable[_Node]) -> list[list[_Node]]:
    selectors: list[list[_Node]] = [[]]
    for token in tokens:
        if token == ",":
            selectors.append([])
        else:
            selectors[-1].append(token)
    return selectors


def _compile_selector(tokens: Sequence[_Node]) -> Any:
    try:
        return cssselect2.compile_selector_list(tokens)[0]
    except cssselect2.SelectorError, NotImplementedError, SyntaxError, AttributeError:
        return None


def _strip_pseudos(tokens: Sequence[_Node]) -> list[_Node]:
    """Return a selector that matches at least the same elements, or none for a pseudo-element."""
    parts, colon_count = [], 0
    for token in tokens:
        if token == ":":
            colon_count += 1
        elif colon_count > 1:
            return []
        else:
            parts.append(":is(*)" if colon_count else token.serialize())
            colon_count = 0
    return list(tinycss2.parse_component_value_list("".join(parts)))


class _BudgetedElement(cssselect2.ElementWrapper):  # type: ignore[misc]
    """Charges for each relative that a selector visits, since combinators backtrack."""

    budget: StepBudget

    def __init__(self, etree_element: Element, parent: Any, *args: Any, **kwargs: Any) -> None:
        if parent is not None:
            self.budget = parent.budget
            self.budget.spend(5)
        super().__init__(etree_element, parent, *args, **kwargs)

    @property
    def ancestors(self) -> Iterator[_BudgetedElement]:
        return self._follow_links("parent")

    @property
    def previous_siblings(self) -> Iterator[_BudgetedElement]:
        return self._follow_links("previous")

    @property
    def etree_siblings(self) -> list[Element]:
        if self.parent is not None:
            self.budget.spend(len(self._siblings) // 8)
        return self._siblings

    @etree_siblings.setter
    def etree_siblings(self, siblings: list[Element]) -> None:
        self._siblings = siblings

    def _follow_links(self, attribute: str) -> Iterator[_BudgetedElement]:
        element = self
        while (element := getattr(element, attribute)) is not None:
            self.budget.spend(2)
            yield element
