"""Feedback and the class report as HTML that needs no script and no network."""

from corater.explanation.page import get_template_environment
from corater.feedback.comments import load_comment_templates
from corater.feedback.records import Feedback
from corater.feedback.report import ClassReport


def render_feedback(feedback: Feedback) -> str:
    """Render `feedback` as a complete page for the student."""
    error_kinds = {
        kind: comment_template.error_kinds
        for kind, comment_template in load_comment_templates().items()
    }
    template = get_template_environment(__package__).get_template("feedback.html")
    return template.render(feedback=feedback, error_kinds_by_comment=error_kinds)


def render_report(report: ClassReport) -> str:
    """Render `report` as a complete page for the teacher."""
    return get_template_environment(__package__).get_template("report.html").render(report=report)
