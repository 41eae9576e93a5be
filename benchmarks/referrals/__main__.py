"""Print the measurements in docs/referrals.md."""

from benchmarks import datasets
from benchmarks.referrals import cost, similar, welfare

BENCHMARKS = frozendict(
    welfare=welfare.measure_welfare,
    similar=similar.measure_detection,
    scale=similar.measure_scaling,
    cost=cost.measure_cost,
)


def main() -> None:
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    options = parser.parse_args()
    for name in options.only:
        print(f"\n## {name}")
        for line in BENCHMARKS[name](options.data):
            print(line, flush=True)


if __name__ == "__main__":
    main()
