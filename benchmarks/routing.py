"""How many short answers need a rater: `python -m benchmarks.routing --data DIR`.

Each ASAP-SAS prompt is trained on its training rows, with the smallest `review_share` that passes
acceptance there, and is then evaluated on its test rows.
"""

from statistics import fmean

import corater
from benchmarks import datasets
from corater.agreement.routing import RoutingAnalysis
from corater.evaluation.inspection import inspect_model
from corater.evaluation.results import EvaluationSection
from corater.tables import Row, read_rows

REVIEW_SHARES = 0, 0.2, 0.5
_SECOND_RATING_STRIDE = 5
"""For the last column, only one test answer in this many keeps its second rating."""


def train_accepted_model(rows: list[Row]) -> corater.Model:
    """Train on `rows` with the smallest `review_share` that passes acceptance, or else with 0."""
    texts, scores = [row.text for row in rows], [row.score for row in rows]
    second_scores = [row.score2 for row in rows]
    model = corater.train(texts, scores, scores2=second_scores, review_share=0)
    inspection = inspect_model(model)
    if inspection.acceptance.passed or not (inspection.routing and inspection.routing.smallest):
        return model
    review_share = inspection.routing.smallest.review_share
    return corater.train(texts, scores, scores2=second_scores, review_share=review_share)


def evaluate_model(model: corater.Model, rows: list[Row], stride: int = 1) -> EvaluationSection:
    """Evaluate `model` on `rows`, keeping the second rating of only one row in `stride`."""
    second_scores = [None if index % stride else row.score2 for index, row in enumerate(rows)]
    texts, scores = [row.text for row in rows], [row.score for row in rows]
    return corater.evaluate(scores, texts=texts, model=model, scores2=second_scores).prompts[0]


def get_released_qwk(routing: RoutingAnalysis | None, review_share: float) -> float:
    """Return the QWK of the released scores at `review_share` on the curve of `routing`."""
    assert routing
    point = next(point for point in routing.curve if point.review_share == review_share)
    return point.qwk.value or 0


def main() -> None:
    data_directory = datasets.create_argument_parser(__doc__).parse_args().data
    rows = read_rows(data_directory / "asap-sas/answers.csv", need=("text", "score"))
    released_labels = (f"released at {review_share}" for review_share in REVIEW_SHARES)
    header = ["prompt", "two readers", "engine", *released_labels]
    print(*header, "least on test", "chosen", "passes", "from a fifth", sep=" | ")
    qwk_rows = []
    for prompt in sorted({row.prompt or "" for row in rows}):
        train_rows, test_rows = (
            [row for row in rows if (row.prompt, row.other_cells["split"]) == (prompt, subset)]
            for subset in ("train", "test")
        )
        model = train_accepted_model(train_rows)
        evaluation = evaluate_model(model, test_rows)
        routing = evaluation.routing
        assert routing and evaluation.second_reader and evaluation.acceptance
        qwks = [
            evaluation.second_reader.human_human.qwk.value or 0,
            evaluation.agreement.qwk.value or 0,
            *(get_released_qwk(routing, review_share) for review_share in REVIEW_SHARES),
        ]
        sparse_evaluation = evaluate_model(model, test_rows, _SECOND_RATING_STRIDE)
        print(
            prompt,
            *(f"{qwk:.3f}" for qwk in qwks),
            f"{routing.smallest.to_readers:.0%}" if routing.smallest else "none",
            f"{(evaluation.held + evaluation.unscored) / len(test_rows):.0%}",
            evaluation.acceptance,
            f"{get_released_qwk(sparse_evaluation.routing, REVIEW_SHARES[-1]):.3f}",
            sep=" | ",
            flush=True,
        )
        qwk_rows.append(qwks)
    print("mean", *(f"{fmean(column):.3f}" for column in zip(*qwk_rows, strict=True)), sep=" | ")


if __name__ == "__main__":
    main()
