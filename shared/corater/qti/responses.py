"""Interpret the variables of one `itemResult`, for the reader and the writer alike."""

from collections.abc import Iterable, Iterator

lazy from lxml import etree

FILE_BASE_TYPES = ("file", "uri")
"""The base types of a response that was uploaded or linked, instead of typed."""
_BUILT_IN_RESPONSES = ("numAttempts", "duration")
_VALUE_PATH = "{*}candidateResponse/{*}value"


def find_text_responses(item: etree._Element, *, is_selected: bool) -> list[etree._Element]:
    """Return the `responseVariable`s of `item` that can hold text, of any cardinality.

    Args:
        item: An `itemResult`.
        is_selected: Whether the user selected the item. If not, a response with an answer key is
            skipped, since it is a fill-in-the-blank.
    """
    return [
        response
        for response in _iter_responses(item)
        if "string" in _list_base_types(response)
        and (is_selected or response.find("{*}correctResponse") is None)
    ]


def is_presented(item: etree._Element) -> bool:
    """Return whether `item` was presented, judged by its text responses if it has any."""
    responses = find_text_responses(item, is_selected=True) or list(_iter_responses(item))
    return not responses or any(map(_is_response_presented, responses))


def extract_text(responses: Iterable[etree._Element]) -> str:
    """Join the string values of the presented `responses` as paragraphs, in document order."""
    texts = (
        _serialize_content(value)
        for response in filter(_is_response_presented, responses)
        for value in response.iterfind(_VALUE_PATH)
        if _get_base_type(response, value) == "string"
    )
    return "\n\n".join(filter(None, texts))


def find_non_text_type(item: etree._Element) -> str | None:
    """Return the base type that explains why `item` has no text, or None if it is merely blank."""
    for response in _iter_responses(item):
        for value in response.iterfind(_VALUE_PATH):
            base_type = _get_base_type(response, value)
            if base_type in FILE_BASE_TYPES and _serialize_content(value).strip():
                return base_type
    base_types = [name for response in _iter_responses(item) for name in _list_base_types(response)]
    return base_types[0] if base_types and "string" not in base_types else None


def get_score_statuses(responses: Iterable[etree._Element]) -> set[str | None]:
    """Return each `scoreStatus` among the presented `responses`. Only QTI 3.0 has the attribute."""
    return {response.get("scoreStatus") for response in filter(_is_response_presented, responses)}


def set_score_status(responses: Iterable[etree._Element], score_status: str) -> None:
    """Set `score_status` on each of the presented `responses` that has a `scoreStatus`."""
    for response in filter(_is_response_presented, responses):
        if "scoreStatus" in response.attrib:
            response.set("scoreStatus", score_status)


def get_outcome_value(item: etree._Element, identifier: str) -> str:
    """Return the value of the `outcomeVariable` named `identifier` in `item`, or "" if absent.

    Several values are joined by semicolons, so that they are not mistaken for one number.
    """
    values = item.iterfind(f"{{*}}outcomeVariable[@identifier='{identifier}']/{{*}}value")
    return "; ".join(_serialize_content(value).strip() for value in values)


def is_zero(value: str) -> bool:
    """Return whether `value` is the number 0, which QTI gives a score that has not been set."""
    try:
        return float(value) == 0
    except ValueError:
        return False


def _iter_responses(item: etree._Element) -> Iterator[etree._Element]:
    for response in item.iterfind("{*}responseVariable"):
        if response.get("identifier") not in _BUILT_IN_RESPONSES:
            yield response


def _is_response_presented(response: etree._Element) -> bool:
    return bool(response.get("answeredStatus") != "notpresented")


def _list_base_types(response: etree._Element) -> list[str]:
    """List the base type of each value, or that of `response` itself if it has no value."""
    values = response.findall(_VALUE_PATH) or [response]
    return [_get_base_type(response, value) for value in values]


def _get_base_type(response: etree._Element, value: etree._Element) -> str:
    """Return the `baseType` of `value` (a record's field), else of `response`, else a default."""
    default_type = "identifier" if response.get("choiceSequence") else "string"
    return str(value.get("baseType") or response.get("baseType") or default_type)


def _serialize_content(value: etree._Element) -> str:
    """Return the text of `value`, with any XHTML that the exporter did not escape."""
    markup = (
        # The tag of a comment or a processing instruction is not a string.
        etree.tostring(child, encoding="unicode") if isinstance(child.tag, str) else child.tail
        for child in value
    )
    return "".join(filter(None, [value.text, *markup]))
