"""Time a large sitting's totals, its margin and its report, through the HTTP API.

    python -m benchmarks.totals [--candidates 100000] [--database-url URL]

Each candidate has two essays with random final scores, which are written straight to the ledger.
Times are the CPU seconds of the client and the coordinator together. A PostgreSQL server's own time
shows only in the elapsed time. Ratios are to one plain read of the same essays' rows.
"""

import argparse
import csv
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np

from corater.schema.outcome import Status, Verdict
from corater.schema.record import Ints
from corater_services.cli.main import app
from corater_services.client import Client
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import repository as essay_repository
from corater_services.coordinator.essays import sitting_repository
from corater_services.coordinator.essays.repository import NO_MODEL, Essay
from corater_services.coordinator.essays.stored_text import StoredText
from corater_services.coordinator.server import serve_in_thread
from corater_services.coordinator.settings import Settings
from corater_services.coordinator.sittings import repository

SITTING = "benchmark"
WEIGHTS = frozendict(argue=2, narrate=1)
LEVELS = frozendict({"fail": 0, "pass": 10, "merit": 15})
_BATCH_SIZE = 2000


def store_essays(database: Database, scores: Ints) -> None:
    """Store in `database` an essay for each of `scores`, shape (prompt_count, candidate_count)."""
    text = StoredText(b"An essay.", None)
    with database.write() as tx:
        sitting_repository.insert_sittings(tx, [SITTING])
    for prompt, prompt_scores in zip(WEIGHTS, scores.tolist(), strict=True):
        for batch in batched(enumerate(prompt_scores), _BATCH_SIZE, strict=False):
            with database.write() as tx:
                transitions = []
                for index, score in batch:
                    essay = Essay(
                        *(tx.allocate_serial(), f"{prompt}-{index}", prompt, NO_MODEL, b"", tx.now),
                        sitting=SITTING,
                        groups={"region": str(index % 8)},
                        candidate=str(index),
                    )
                    verdict = Verdict(status=Status.SCORED, machine_score=score, final_score=score)
                    transitions.append((essay, essay.with_verdict(verdict, {}, tx.now)))
                essay_repository.insert_essays(tx, [(essay, text) for essay, _ in transitions])
                essay_repository.update_essays(tx, transitions)


def verify_totals(path: Path, scores: Ints) -> None:
    """Exit unless the exported file at `path` has the totals and levels that `scores` give."""
    totals = np.array(list(WEIGHTS.values())) @ scores
    levels = np.array(list(LEVELS))[np.digitize(totals, list(LEVELS.values())) - 1]
    with path.open(newline="") as file:
        rows = [(int(row["total"]), row["level"]) for row in csv.DictReader(file)]
    if rows != list(zip(totals.tolist(), levels.tolist(), strict=True)):
        raise SystemExit("The exported totals differ from the matrix product of the scores.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--database-url", help="an empty database; by default SQLite")
    options = parser.parse_args()
    scores = np.random.default_rng(0).integers(1, 7, (len(WEIGHTS), options.candidates))
    key, cpu_times = secrets.token_urlsafe(), []

    @contextmanager
    def print_duration(step: str) -> Iterator[None]:
        cpu_start, start = time.process_time(), time.perf_counter()
        yield
        cpu_times.append(cpu_seconds := time.process_time() - cpu_start)
        elapsed_seconds, ratio = time.perf_counter() - start, cpu_seconds / cpu_times[0]
        print(f"| {step} | {cpu_seconds:.2f} | {ratio:.1f} | {elapsed_seconds:.1f} |", flush=True)

    with tempfile.TemporaryDirectory() as directory:
        settings = Settings(
            state_dir=Path(directory),
            database_url=options.database_url,
            port=0,
            admin_key=key,
            similar_referrals=False,
            welfare_referrals=False,
        )
        with serve_in_thread(settings) as service, Client(service.url, key) as client:

            def run_command(command: str, *arguments: str) -> None:
                connection_options = "--url", service.url, "--key", key
                app(
                    ["sittings", command, SITTING, *arguments, *connection_options],
                    standalone_mode=False,
                )

            for prompt in WEIGHTS:
                client.request("PUT", f"/v1/prompts/{prompt}", {"scale": {"min": 1, "max": 6}})
            store_essays(service.coordinator.database, scores)
            service.coordinator.referrals.checker.finish_pending_checks()
            form = {"weights": dict(WEIGHTS), "levels": dict(LEVELS)}
            form_path, output_path = f"/v1/sittings/{SITTING}/form", Path(directory, "totals.csv")
            client.request("PUT", form_path, form)

            print(f"| {options.candidates:,} candidates | CPU seconds | ratio | elapsed seconds |")
            print("|---|---|---|---|")
            with print_duration("read the rows"), service.coordinator.database.read() as connection:
                for _ in repository.iter_final_scores(connection, SITTING):
                    pass
            with print_duration("summarize the sitting"):
                client.sitting(SITTING)
            with print_duration("export the totals"):
                run_command("candidates", "--out", str(output_path))
            verify_totals(output_path, scores)
            with print_duration("write the report"):
                run_command("report", "--out", str(Path(directory, "report.html")))
            # No total is within this margin, so that the time is that of the search alone.
            with print_duration("search for totals near a cut"):
                client.request("PUT", form_path, form | {"levels": {"pass": 9.5}, "margin": 0.25})


if __name__ == "__main__":
    main()
