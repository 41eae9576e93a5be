"""Builders of Word and OpenDocument files, and a compact notation for a text's spans."""

from corater.schema.source_text import SourceText, get_excluded_spans
from tests.support.input_files import build_zip

_ODT_TYPE = "application/vnd.oasis.opendocument.text"


def build_docx(body, **parts):
    """Return a Word file with the XML `body`, and each of `parts` as `word/NAME.xml`.

    Tags and attributes are written without a prefix, and `theme` is stored where Word keeps it.
    """
    paths = {"theme": "theme/theme1", "glossary": "glossary/document"}
    return build_zip(
        {
            f"word/{paths.get(name, name)}.xml": f'<{name} xmlns="urn:w">{content}</{name}>'
            for name, content in (parts | {"document": body}).items()
        }
    )


def build_odt(body, automatic_styles="", styles="", other_files=frozendict()):
    """Return an OpenDocument file of the XML `body`, its two sets of styles, and `other_files`."""
    content = (
        f"<automatic-styles>{automatic_styles}</automatic-styles><body><text>{body}</text></body>"
    )
    parts = {"content.xml": content, "styles.xml": styles}
    return build_zip(
        {"mimetype": _ODT_TYPE, **other_files}
        | {name: f'<document xmlns="urn:o">{xml}</document>' for name, xml in parts.items()}
    )


def format_spans(text):
    """Write each span of `text` as `[kind:text]`, or `[kind?text]` if doubtful, and breaks as ¶."""
    return "".join(
        f"[{run.kind}{'?' if run.is_doubtful else ':'}{run.text}]" if run.kind else run.text
        for run in SourceText(text, get_excluded_spans(text)).iter_runs()
    ).replace("\n\n", "¶")
