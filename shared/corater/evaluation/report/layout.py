"""Lay out an evaluation as sections of plain-text tables, for the terminal and the HTML page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from corater.agreement.acceptance import Acceptance, CriterionResult
from corater.agreement.fairness import FairnessStudy
from corater.agreement.intervals import Estimate
from corater.agreement.metrics import Agreement, ContinuousAgreement
from corater.agreement.routing import RoutingAnalysis
from corater.agreement.significance import ChiSquare
from corater.evaluation.length import LengthCorrelations
from corater.evaluation.results import Evaluation, EvaluationSection

SOURCE_DESCRIPTIONS = frozendict(
    {
        "model": "a model's scores on essays that readers marked",
        "cross-validation": "five-fold cross-validation",
        "columns": "two columns of scores",
    }
)
_RESULT_LABELS = frozendict(
    {
        CriterionResult.PASS: "pass",
        CriterionResult.FAIL: "FAIL",
        CriterionResult.NOT_JUDGED: "not judged",
    }
)
_SUMMARY_HEADER = (
    *("n", "Exact + adjacent", "r"),
    *("Human mean", "Human SD", "Machine mean", "Machine SD"),
)
_MOMENT_FIELDS = ("human_mean", "human_sd", "machine_mean", "machine_sd")


class ReportTable(NamedTuple):
    """A table of formatted cells, with an optional note below it."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


class ReportSection(NamedTuple):
    """A heading of the report, and the content under it."""

    title: str
    summary: str
    tables: list[ReportTable]
    plot_source: EvaluationSection | None = None
    """The results to plot on the HTML page, if any."""


def iter_report_sections(evaluation: Evaluation) -> Iterator[ReportSection]:
    """Yield the sections of the report on `evaluation`, in order.

    The prompts of a pooled model are not judged separately, and each get only their group tables.
    """
    min_group_size = evaluation.min_group
    if evaluation.together:
        yield _build_full_section("All prompts together", evaluation.together, min_group_size)
    if len(evaluation.prompts) > 1:
        yield ReportSection("By prompt", "", [_build_prompt_table(evaluation)])
    for section in evaluation.prompts:
        title = f"Prompt {section.prompt}"
        comparable_studies = [
            study
            for study in section.studies
            if sum(not group.suppressed for group in study.groups) > 1
        ]
        if section.acceptance:
            yield _build_full_section(title, section, min_group_size)
        elif comparable_studies:
            tables = [
                table
                for study in comparable_studies
                for table in _iter_study_tables(study, min_group_size)
            ]
            yield ReportSection(title, _summarize_section(section), tables)
    if evaluation.traits:
        yield ReportSection("Traits", "", [_build_trait_table(evaluation.traits)])


def describe_acceptance(evaluation: Evaluation) -> str:
    """Return a sentence that says whether `evaluation` passes, and whether only with routing."""
    if not evaluation.passed:
        return "Fails acceptance."
    sections = (*evaluation.prompts, evaluation.together)
    if any(
        section and section.acceptance and section.acceptance.to_readers for section in sections
    ):
        return "Passes acceptance, provided that readers score the essays that are held."
    return "Passes acceptance."


def describe_routing_advice(routing: RoutingAnalysis) -> str:
    """Return a sentence that recommends the smallest review share in `routing` that passes."""
    if (point := routing.smallest) is None:
        return "No review share up to 0.9 passes."
    return (
        f"The smallest share that passes sends {point.to_readers:.0%} of essays to readers: "
        f"train with --review-share {point.review_share:g}."
    )


def _build_full_section(
    title: str, section: EvaluationSection, min_group_size: int
) -> ReportSection:
    tables = [_build_acceptance_table(section.acceptance)] if section.acceptance else []
    tables.append(_build_agreement_table(section))
    if section.length:
        tables.append(_build_length_table(section.length))
    if section.routing:
        tables.append(_build_routing_table(section.routing, section.agreement.n))
    for study in section.studies:
        tables += _iter_study_tables(study, min_group_size)
    return ReportSection(title, _summarize_section(section), tables, section)


def _summarize_section(section: EvaluationSection) -> str:
    sentences = [f"{section.agreement.n:,} essays, scored {section.scale}."]
    if section.model_version:
        sentences.append(f"Model {section.model_version}.")
    if section.unscored:
        sentences.append(f"With no machine score, and counted as the lowest: {section.unscored:,}.")
    if section.held:
        sentences.append(f"To be held for a reader: {section.held:,}.")
    return " ".join(sentences)


def _build_prompt_table(evaluation: Evaluation) -> ReportTable:
    sections, mean = evaluation.prompts, evaluation.mean
    rows = [
        [
            section.prompt or "",
            *_format_summary_cells(section.agreement),
            _format_number(section.agreement.qwk.value),
            _format_section_result(section),
        ]
        for section in sections
    ]
    moment_cells = [""] * len(_MOMENT_FIELDS)
    if evaluation.together:  # averaging means and stds makes sense only on a common scale
        columns = [
            [getattr(section.agreement, name) for section in sections] for name in _MOMENT_FIELDS
        ]
        moment_cells = [
            _format_number(None if None in values else sum(values) / len(values))
            for values in columns
        ]
    mean_cells = [_format_percent(mean.adjacent), _format_number(mean.r), *moment_cells]
    rows.append(["Mean", "", *mean_cells, _format_number(mean.qwk), ""])
    header = ("Prompt", *_SUMMARY_HEADER, "QWK", "Verdict")
    if not any(row[-1] for row in rows):
        return ReportTable("Agreement by prompt", header[:-1], [row[:-1] for row in rows])
    return ReportTable("Agreement by prompt", header, rows)


def _build_acceptance_table(acceptance: Acceptance) -> ReportTable:
    rows = [
        [
            criterion.requirement,
            f"{criterion.value:,.0f}"
            if criterion.name == "essays"
            else _format_number(criterion.value),
            _RESULT_LABELS[criterion.result],
        ]
        for criterion in acceptance.criteria
    ]
    note = ""
    if any(criterion.result is CriterionResult.NOT_JUDGED for criterion in acceptance.criteria):
        note = "Not judged: it needs a second reader's scores, or more essays."
    title = "Acceptance"
    if acceptance.to_readers:
        title += f" of the released scores, with {acceptance.to_readers:.0%} given by readers"
    return ReportTable(title, ("Criterion", "Value", "Result"), rows, note)


def _build_routing_table(routing: RoutingAnalysis, essay_count: int) -> ReportTable:
    rows = [
        [
            f"{point.review_share:g}",
            _format_percent(point.to_readers),
            str(point.qwk),
            _format_number(point.r),
            _format_number(point.smd),
            _format_percent(point.exact),
            _format_pass_or_fail(point.passed),
        ]
        for point in routing.curve
    ]
    note = "Held essays get the second reader's score"
    if routing.read_twice < essay_count:
        note += f", estimated for the rest from the {routing.read_twice:,} that were read twice"
    return ReportTable(
        "How many readers? The released scores against the first reader's",
        ("Review share", "To readers", "QWK", "r", "SMD", "Exact", "Verdict"),
        rows,
        f"{note}. {describe_routing_advice(routing)}",
    )


def _build_trait_table(traits: Mapping[str, Evaluation]) -> ReportTable:
    rows = [
        [
            name if len(evaluation.prompts) == 1 else f"{name}, {section.prompt or 'all prompts'}",
            f"{section.agreement.n:,}",
            str(section.agreement.qwk),
            _format_number(section.agreement.r.value),
            _format_number(section.agreement.smd.value),
            _format_percent(section.agreement.exact.value),
            _format_section_result(section),
        ]
        for name, evaluation in traits.items()
        for section in (*evaluation.prompts, evaluation.together)
        if section and section.acceptance
    ]
    header = ("Trait", "n", "QWK", "r", "SMD", "Exact", "Verdict")
    return ReportTable("Agreement by trait", header, rows)


def _build_agreement_table(section: EvaluationSection) -> ReportTable:
    second_rater, baseline = section.second_reader, section.commonest
    columns = {"Machine": _format_metrics(section.agreement)}
    if section.unrounded:
        columns["Unrounded"] = _format_metrics(section.unrounded)
    if second_rater:
        columns["Second reader"] = _format_metrics(second_rater.human_human)
        columns["Machine"] |= {
            "QWK below two humans'": str(second_rater.qwk_drop),
            "r below two humans'": str(second_rater.r_drop),
            "PRMSE": str(second_rater.prmse),
        }
        if section.unrounded:
            columns["Unrounded"]["PRMSE"] = str(second_rater.prmse_unrounded)
    rows = [
        [label, *(cells.get(label, "") for cells in columns.values())]
        for label in columns["Machine"]
    ]
    return ReportTable(
        "Agreement with the first reader (95% intervals)",
        ("", *columns),
        rows,
        f"Adjacent is within {section.scale.step:g}. Always giving the commonest score, "
        f"{baseline.score:g}, would agree exactly on {_format_percent_interval(baseline.exact)} "
        f"and exactly or adjacently on {_format_percent_interval(baseline.adjacent)}.",
    )


def _build_length_table(length: LengthCorrelations) -> ReportTable:
    return ReportTable(
        "Reliance on length",
        ("Scores", "r with the number of words"),
        [["Machine", _format_number(length.machine)], ["Readers", _format_number(length.human)]],
        "If the machine's is higher, it favours long essays more than readers do.",
    )


def _iter_study_tables(study: FairnessStudy, min_group_size: int) -> Iterator[ReportTable]:
    yield _build_group_table(study, min_group_size)
    fairness_rows = [
        [group.name, str(group.agreement.qwk), str(group.agreement.smd), str(group.dsm)]
        for group in study.groups
        if group.agreement
    ]
    if fairness_rows:
        yield ReportTable(
            f"Fairness by {study.column} (95% intervals)",
            (study.column, "QWK", "SMD", "DSM"),
            fairness_rows,
            "Above 0, the machine favours the group more than readers do.",
        )
    if study.anova:
        yield _build_anova_table(study)
    tests = {"Between groups": study.chi_square} if len(fairness_rows) > 1 else {}
    for name, test in study.chi_square_by_prompt.items():
        tests[f"Between prompts, for {name}"] = test
    if tests:
        has_sparse_test = any(test and test.sparse for test in tests.values())
        yield ReportTable(
            f"Chi-square tests of exact + adjacent agreement by {study.column}",
            ("Comparison", "Chi-square", "df", "p"),
            [[label, *_format_chi_square(test)] for label, test in tests.items()],
            "* An expected count is below 5, so p is rough." if has_sparse_test else "",
        )


def _build_group_table(study: FairnessStudy, min_group_size: int) -> ReportTable:
    notes = []
    if any(group.suppressed for group in study.groups):
        notes.append(
            f"Groups of fewer than {min_group_size} essays are suppressed, and not tested."
        )
    if study.ungrouped:
        notes.append(f"Essays with no {study.column}: {study.ungrouped:,}.")
    suppressed_cells = ["suppressed", *[""] * (len(_SUMMARY_HEADER) - 2)]
    rows = [
        [group.name, *_format_summary_cells(group.agreement)]
        if group.agreement
        else [group.name, str(group.n), *suppressed_cells]
        for group in study.groups
    ]
    header = (study.column, *_SUMMARY_HEADER)
    return ReportTable(f"Agreement by {study.column}", header, rows, " ".join(notes))


def _build_anova_table(study: FairnessStudy) -> ReportTable:
    rows = [
        [
            effect.name,
            _format_number(effect.f),
            f"{effect.df}, {effect.df_error}",
            _format_p_value(effect.p),
        ]
        for effect in study.anova
    ]
    note = "Reader is human against machine; Reader x Group asks whether that differs by group."
    effect_names = [effect.name for effect in study.anova]
    if "Prompt" in effect_names and "Prompt x Group" not in effect_names:
        note += " Some prompts lack a group, so Prompt x Group is left out."
    title = f"Analysis of variance by {study.column}"
    return ReportTable(title, ("Effect", "F", "df", "p"), rows, note)


def _format_metrics(metrics: ContinuousAgreement) -> dict[str, str]:
    """Return one column of the agreement table, as cells by row label."""
    cells = {"Essays": f"{metrics.n:,}"}
    if isinstance(metrics, Agreement):
        cells["Exact"] = _format_percent_interval(metrics.exact)
        cells["Exact + adjacent"] = _format_percent_interval(metrics.adjacent)
        cells["Kappa"] = str(metrics.kappa)
    return cells | {
        "QWK": str(metrics.qwk),
        "r": str(metrics.r),
        "SMD": str(metrics.smd),
        "MSE": str(metrics.mse),
        "Mean (SD)": _format_mean_and_std(metrics.machine_mean, metrics.machine_sd),
        "First reader's mean (SD)": _format_mean_and_std(metrics.human_mean, metrics.human_sd),
    }


def _format_summary_cells(metrics: Agreement) -> list[str]:
    """Return the cells under `_SUMMARY_HEADER`."""
    return [
        f"{metrics.n:,}",
        _format_percent(metrics.adjacent.value),
        _format_number(metrics.r.value),
        *(_format_number(getattr(metrics, name)) for name in _MOMENT_FIELDS),
    ]


def _format_chi_square(test: ChiSquare | None) -> list[str]:
    if test is None:
        return ["n/a", "", ""]
    footnote = "*" if test.sparse else ""
    return [_format_number(test.value), str(test.df), _format_p_value(test.p) + footnote]


def _format_section_result(section: EvaluationSection) -> str:
    return "" if section.acceptance is None else _format_pass_or_fail(section.acceptance.passed)


def _format_pass_or_fail(has_passed: bool) -> str:
    return _RESULT_LABELS[CriterionResult.PASS if has_passed else CriterionResult.FAIL]


def _format_number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:z.3f}"


def _format_mean_and_std(mean: float | None, std: float | None) -> str:
    return f"{_format_number(mean)} ({_format_number(std)})"


def _format_percent(fraction: float | None) -> str:
    return "n/a" if fraction is None else f"{fraction:.1%}"


def _format_percent_interval(estimate: Estimate) -> str:
    """Format as `61.0% (58.2 to 63.7)`."""
    low, high = (_format_percent(bound)[:-1] for bound in (estimate.low, estimate.high))
    return f"{_format_percent(estimate.value)} ({low} to {high})"


def _format_p_value(p_value: float | None) -> str:
    return "< 0.001" if p_value is not None and p_value < 0.001 else _format_number(p_value)
