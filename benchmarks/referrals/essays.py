"""The texts of all the data sets, without their scores."""

from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import DatasetEssay

SHORT_ANSWER_DATASETS = "ASAP-SAS", "Mohler"
_SOURCES = frozendict(
    {
        "ASAP": ("asap/essays.csv", "essay_set", "essay"),
        "PERSUADE": ("persuade/essays.csv", "prompt", "text"),
        "ELLIPSE": ("ellipse/essays.csv", "prompt", "full_text"),
        "ASAP-SAS": ("asap-sas/answers.csv", "prompt", "text"),
        "Mohler": ("mohler/answers.csv", "question_id", "student_answer"),
    }
)
"""Each data set's file, prompt column and text column."""


def load_essays_by_dataset(data_directory: Path) -> dict[str, list[DatasetEssay]]:
    """Load every essay in `data_directory`, in file order and with a score of 0."""
    return {
        name: [
            DatasetEssay(f"{name} {index}", f"{name} {row[prompt_column]}", row[text_column], 0)
            for index, row in enumerate(datasets.read_csv_rows(data_directory / path))
        ]
        for name, (path, prompt_column, text_column) in _SOURCES.items()
    }
