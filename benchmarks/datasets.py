"""Loaders for the public data sets in the directory that `--data` names.

docs/benchmarks.md says where each data set is published and how the directory is laid out.
"""

import argparse
import csv
import gzip
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from corater.schema.prompt import Prompt
from corater.schema.scale import Scale

ASAP_SCALES = frozendict(
    {
        "1": Scale(min=2, max=12, readers_summed=2),
        "2": Scale(min=1, max=6),
        "3": Scale(min=0, max=3),
        "4": Scale(min=0, max=3),
        "5": Scale(min=0, max=4),
        "6": Scale(min=0, max=4),
        "7": Scale(min=0, max=30, readers_summed=2),
        "8": Scale(min=0, max=60, readers_summed=2),
    }
)
PERSUADE_SCALE = Scale(min=1, max=6)
ASAP2_GROUPS = (
    "student_disability_status",
    "ell_status",
    "economically_disadvantaged",
    "race_ethnicity",
    "gender",
)
_PERSUADE_PROMPTS_IN_ASAP2 = frozenset(
    {
        '"A Cowboy Who Rode the Waves"',
        "The Face on Mars",
        "Facial action coding system",
        "Driverless cars",
    }
)
ELLIPSE_SCALE = Scale(min=1, max=5, step=0.5)
ELLIPSE_TRAITS = ("Cohesion", "Syntax", "Vocabulary", "Phraseology", "Grammar", "Conventions")
ELLIPSE_GROUPS = ("gender", "race_ethnicity", "SES")
MOHLER_SCALE = Scale(min=0, max=5, step=0.5)
FOLD_COUNT = 5
"""The number of ASAP's standard folds, and of the folds that ELLIPSE is divided into."""
_ASAP_FIRST_TRAIT_COLUMN = 3


@dataclass(frozen=True)
class DatasetEssay:
    """An essay or short answer with its human score."""

    id: str
    prompt: str
    text: str
    score: float
    ratings: tuple[float, ...] = ()
    """The individual raters' scores, where the data set publishes them."""
    traits: dict[str, float] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Split:
    """Training essays, test essays and the metadata of their prompts."""

    name: str
    prompts: dict[str, Prompt]
    train: list[DatasetEssay]
    test: list[DatasetEssay]
    may_use_base: bool = True
    """False if the base model may have learned from the test essays."""

    @property
    def is_pooled(self) -> bool:
        return len(self.prompts) > 1

    @property
    def scale(self) -> Scale:
        """The scale that all the prompts share."""
        return next(iter(self.prompts.values())).scale


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Create a parser that requires `--data` and shows `description` in its help."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the directory of data sets")
    return parser


def group_by_prompt(essays: Iterable[DatasetEssay]) -> dict[str, list[DatasetEssay]]:
    """Group `essays` by prompt name, with the names in sorted order."""
    essays_by_prompt = defaultdict(list)
    for essay in essays:
        essays_by_prompt[essay.prompt].append(essay)
    return dict(sorted(essays_by_prompt.items()))


def load_asap_essays(data_directory: Path) -> list[DatasetEssay]:
    """Load every ASAP essay from `data_directory`, with both ratings and any trait scores."""
    traits_by_id = {
        row["essay_id"]: {
            name: float(value)
            for name, value in list(row.items())[_ASAP_FIRST_TRAIT_COLUMN:]
            if value
        }
        for row in read_csv_rows(data_directory / "asap/traits.csv")
    }
    return [
        DatasetEssay(
            row["essay_id"],
            row["essay_set"],
            row["essay"],
            float(row["domain1_score"]),
            ratings=(float(row["rater1_domain1"]), float(row["rater2_domain1"])),
            traits=traits_by_id.get(row["essay_id"], {}),
        )
        for row in read_csv_rows(data_directory / "asap/essays.csv")
    ]


def load_asap_prompt(data_directory: Path, name: str) -> Prompt:
    """Load the question and passage of ASAP set `name` ("1" to "8") from `data_directory`."""
    text = (data_directory / f"asap/prompts/set{name}.txt").read_text(encoding="utf-8")
    before_heading, _, after_heading = text.partition("\nPrompt\n")
    return Prompt(
        question=after_heading.partition("\nRubric Guidelines")[0].strip(),
        passage=before_heading.partition("\nSource Essay\n")[2].strip(),
        scale=ASAP_SCALES[name],
    )


def load_asap(
    data_directory: Path, fold: int = 0, train_subsets: Sequence[str] = ("train", "dev")
) -> list[Split]:
    """Load one split for each ASAP prompt.

    Args:
        data_directory: The directory that holds `asap/`.
        fold: Which of the five standard folds to use, from 0.
        train_subsets: The subsets of the fold to train on. Its "test" subset is the test set.
    """
    fold_directory = data_directory / f"asap/folds/fold_{fold}"

    def read_ids(subset: str) -> list[str]:
        return (fold_directory / f"{subset}_ids.txt").read_text().split()

    train_ids = {essay_id for subset in train_subsets for essay_id in read_ids(subset)}
    test_ids = set(read_ids("test"))
    return [
        Split(
            name,
            {name: load_asap_prompt(data_directory, name)},
            [essay for essay in essays if essay.id in train_ids],
            [essay for essay in essays if essay.id in test_ids],
        )
        for name, essays in group_by_prompt(load_asap_essays(data_directory)).items()
    ]


def load_asap2(data_directory: Path) -> list[Split]:
    """Load one split for each prompt of ASAP 2.0's public test part from `data_directory`."""
    train_rows, test_rows = (
        read_csv_rows(data_directory / f"asap2/{name}.csv.gz") for name in ("train", "test-public")
    )
    questions = {row["prompt_name"]: row["assignment"] for row in train_rows}
    train, test = (
        group_by_prompt(
            DatasetEssay(
                row["essay_id"],
                row["prompt_name"],
                row["full_text"],
                float(row["score"]),
                groups={group: row[group] for group in ASAP2_GROUPS if row[group] != "NA"},
            )
            for row in rows
        )
        for rows in (train_rows, test_rows)
    )
    return [
        Split(
            name,
            {name: Prompt(question=questions[name], scale=PERSUADE_SCALE)},
            essays,
            test[name],
        )
        for name, essays in train.items()
        if name in test
    ]


def load_persuade(data_directory: Path) -> list[Split]:
    """Load one split for each PERSUADE prompt from `data_directory`.

    The data set has no questions or passages.
    """
    train, test = _read_train_and_test(data_directory / "persuade/essays.csv")
    return [
        Split(
            name,
            {name: Prompt(scale=PERSUADE_SCALE)},
            essays,
            test[name],
            may_use_base=name not in _PERSUADE_PROMPTS_IN_ASAP2,
        )
        for name, essays in train.items()
    ]


def load_asap_sas(data_directory: Path) -> list[Split]:
    """Load one split for each ASAP-SAS prompt from `data_directory`.

    Each scale runs from 0 to the highest training score. The data set has no prompt texts.
    """
    train, test = _read_train_and_test(data_directory / "asap-sas/answers.csv")
    return [
        Split(
            name,
            {name: Prompt(scale=Scale(min=0, max=max(essay.score for essay in essays)))},
            essays,
            test[name],
        )
        for name, essays in train.items()
    ]


def load_ellipse(data_directory: Path, fold: int = 0) -> Split:
    """Load ELLIPSE from `data_directory` as one pooled split.

    Every fifth row, starting at index `fold`, is held out. A prompt's title serves as its question.
    """
    essays = [
        DatasetEssay(
            row["text_id_kaggle"],
            row["prompt"],
            row["full_text"],
            float(row["Overall"]),
            traits={trait: float(row[trait]) for trait in ELLIPSE_TRAITS},
            groups={group: row[group] for group in ELLIPSE_GROUPS},
        )
        for row in read_csv_rows(data_directory / "ellipse/essays.csv")
    ]
    prompts = {essay.prompt: Prompt(question=essay.prompt, scale=ELLIPSE_SCALE) for essay in essays}
    train = [essay for index, essay in enumerate(essays) if index % FOLD_COUNT != fold]
    return Split("ELLIPSE", prompts, train, essays[fold::FOLD_COUNT])


def load_mohler(data_directory: Path) -> Split:
    """Load Mohler from `data_directory` as one pooled split, holding out every fourth question."""
    rows = [
        row
        for row in read_csv_rows(data_directory / "mohler/answers.csv")
        if row["excluded_by_authors"] == "False"
    ]
    prompts = {
        row["question_id"]: Prompt(
            question=row["question"], model_answer=row["model_answer"], scale=MOHLER_SCALE
        )
        for row in rows
    }
    essays = [
        DatasetEssay(str(index), row["question_id"], row["student_answer"], float(row["score_avg"]))
        for index, row in enumerate(rows)
    ]
    test_prompts = set(list(prompts)[::4])
    return Split(
        "Mohler",
        prompts,
        [essay for essay in essays if essay.prompt not in test_prompts],
        [essay for essay in essays if essay.prompt in test_prompts],
    )


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    """Read the UTF-8 CSV file at `path`, which may be gzipped, keying each row by the header."""
    open_file = gzip.open if path.suffix == ".gz" else open
    with open_file(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _read_train_and_test(path: Path) -> list[dict[str, list[DatasetEssay]]]:
    """Read a file that has a `split` column into its training and its test essays, by prompt."""
    rows = read_csv_rows(path)
    return [
        group_by_prompt(
            DatasetEssay(row["id"], row["prompt"], row["text"], float(row["score"]))
            for row in rows
            if row["split"] == subset
        )
        for subset in ("train", "test")
    ]
