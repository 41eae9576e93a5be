"""Renders an explanation as self-contained HTML, with no scripts and no network requests."""

from collections.abc import Iterable
from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from corater.explanation.feature_values import format_value
from corater.explanation.records import Annotation, Explanation, FeatureComparison
from corater.proofreading import ErrorAnnotation


def render(explanation: Explanation) -> str:
    """Render `explanation` as a complete page."""
    template = get_template_environment(__package__).get_template("explanation_page.html")
    return template.render(explanation=explanation)


def render_fragment(explanation: Explanation) -> Markup:
    """Render `explanation` with its styles, for embedding in another page."""
    template = get_template_environment(__package__).get_template("explanation.html")
    return Markup(template.render(explanation=explanation))


def format_points(value: float, sign: str = "") -> str:
    """Format `value` with two decimals, or four if it needs more. `sign` is "+" to force a sign."""
    decimals = 2 if round(value, 2) == value else 4
    return f"{value:{sign}.{decimals}f}"


def format_heading(comparison: FeatureComparison) -> str:
    """Return the label of `comparison`, with its unit unless the values themselves show it."""
    if comparison.unit in ("", "%"):
        return comparison.label
    return f"{comparison.label} ({comparison.unit})"


def find_insertion(error: Annotation | ErrorAnnotation, text: str) -> tuple[str, str] | None:
    """Return the prefix and suffix that the correction of `error` adds to its span of `text`.

    The result is None unless the correction only adds a preceding word or a following comma.
    """
    original, correction = text[error.start : error.end], error.correction or ""
    if correction.endswith(f" {original}"):
        return correction.removesuffix(original), ""
    return ("", ",") if correction == f"{original}," else None


def assign_note_numbers(annotations: Iterable[Annotation | ErrorAnnotation]) -> dict[str, int]:
    """Number the distinct messages of `annotations`, so that a page lists each only once."""
    messages = dict.fromkeys(annotation.message for annotation in annotations if annotation.message)
    return {message: number for number, message in enumerate(messages, 1)}


@cache
def get_template_environment(package: str) -> Environment:
    """Return a Jinja environment that loads templates from `package`, then from `explanation`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "format_points": format_points,
        "format_heading": format_heading,
        "format_value": format_value,
        "find_insertion": find_insertion,
        "assign_note_numbers": assign_note_numbers,
    }
    return environment
