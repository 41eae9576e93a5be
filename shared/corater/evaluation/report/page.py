"""Render an evaluation as one HTML page, which needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Iterator
from datetime import date

from jinja2 import Environment, PackageLoader, StrictUndefined

from corater.evaluation.report import layout, plots
from corater.evaluation.results import Evaluation, EvaluationSection
from corater.release import RELEASE

_MAX_PLOTTED_GROUPS = 40


def render_report(evaluation: Evaluation, input_name: str) -> str:
    """Return the HTML report on `evaluation`, whose essays came from the file `input_name`."""
    environment = Environment(
        loader=PackageLoader("corater.evaluation.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        evaluation=evaluation,
        input_name=input_name,
        date=date.today().isoformat(),
        release=RELEASE,
        verdict=layout.describe_acceptance(evaluation),
        source=layout.SOURCE_DESCRIPTIONS[evaluation.source],
        sections=list(layout.iter_report_sections(evaluation)),
        encode_plots=_encode_plots,
    )


def _encode_plots(section: EvaluationSection) -> list[tuple[str, str]]:
    """Return each plot's alternative text and base64-encoded SVG."""
    return [(alt_text, b64encode(svg).decode()) for alt_text, svg in _iter_plots(section)]


def _iter_plots(section: EvaluationSection) -> Iterator[tuple[str, bytes]]:
    cells, scale = section.confusion, section.scale
    yield "Confusion matrix of human and machine scores", plots.plot_confusion_matrix(cells, scale)
    yield "Distributions of human and machine scores", plots.plot_distributions(cells, scale)
    for study in section.studies:
        reported_groups = [group for group in study.groups if not group.suppressed]
        if 0 < len(reported_groups) <= _MAX_PLOTTED_GROUPS:
            # Suppressed groups are listed too, if there is room.
            groups = study.groups if len(study.groups) <= _MAX_PLOTTED_GROUPS else reported_groups
            yield f"SMD by {study.column}", plots.plot_group_smds(study.column, groups)
