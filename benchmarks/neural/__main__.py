"""Compare the neural method with the ensemble. On a CPU, encodings are cached for the next run."""

import os
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.accuracy import print_table
from benchmarks.gaming import list_off_topic_texts
from benchmarks.neural.accuracy import METHODS
from benchmarks.neural.tables import TABLES, measure_split
from corater.stages.encoder import DEVICE_VARIABLE

DATASET_LOADERS = frozendict(
    {
        "asap-sas": lambda directory, _folds: datasets.load_asap_sas(directory),
        "ellipse": lambda directory, _folds: [datasets.load_ellipse(directory)],
        "asap": lambda directory, folds: [
            split for fold in folds for split in datasets.load_asap(directory, fold)
        ],
        "persuade": lambda directory, _folds: datasets.load_persuade(directory),
    }
)


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--cache", type=Path, default=Path("build/encodings.sqlite3"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=DATASET_LOADERS, default=list(DATASET_LOADERS))
    parser.add_argument("--folds", nargs="+", type=int, default=[0], help="of ASAP's five")
    parser.add_argument("--prompts", nargs="+", default=[""], help="substrings of prompt names")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument(
        "--tables",
        nargs="+",
        choices=TABLES,
        default=TABLES[:1],
        help="all but the first need a data set that is not pooled",
    )
    parser.add_argument("--essays", type=int, default=20, help="of each prompt, in those tables")
    parser.add_argument("--train", type=int, help="train on only this many essays of each prompt")
    options = parser.parse_args()
    options.cache.parent.mkdir(exist_ok=True)
    os.environ[DEVICE_VARIABLE] = options.device
    with ProcessPoolExecutor(options.jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        for name in options.only:
            all_splits = DATASET_LOADERS[name](options.data, options.folds)
            splits = [
                split
                for split in all_splits
                if any(substring in split.name for substring in options.prompts)
            ]
            off_topic_texts = (list_off_topic_texts(split, all_splits) for split in splits)
            results = list(pool.map(measure_split, splits, off_topic_texts, repeat(options)))
            for title in results[0]:
                print_table(f"{name}, {title}", splits, [result[title] for result in results])


if __name__ == "__main__":
    main()
