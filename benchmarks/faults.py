"""Send real essays through PostgreSQL, Redis and five workers while faults are injected into them.

    python -m benchmarks.faults --data DIR

Essays are submitted by HTTP and by the stream during each fault. At the end every essay must have
exactly one verdict, equal to the offline one, and consumers of the feed and of the result stream
must hold exactly those verdicts. Requires Linux, redis-server and PostgreSQL.
"""

import json
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import redis

from benchmarks import datasets
from benchmarks.fault_service import FLOOD_BYTES, ROLLBACK_FAULT, TRANSIENT_ERRORS, FaultInjector
from benchmarks.training import train_model
from corater.model import load_models_by_prompt
from corater.schema.outcome import Verdict
from corater_services.messaging import broker
from tests.support.servers import wait_until

MAX_RECOVERY_SECONDS = 30
MAX_OVERHEAD_BYTES = 24 * 2**20 + 2 * FLOOD_BYTES
"""What Redis may hold besides the models and the result stream: its own memory, the queues, and a
flood of submissions together with the request that delivers it."""
MAX_BYTES_PER_RESULT = 600
_TRAINING_ESSAY_COUNT = 150
"""Small, because accuracy does not matter here."""
_MAX_PRINTED_PROBLEMS = 20


@dataclass
class FaultReport:
    essay_count: int
    recovery_times: list[tuple[str, float]] = field(default_factory=list)
    """Each fault's name, with the seconds from its end to the verdict on an essay sent then."""
    peak_redis_bytes: int = 0
    max_redis_bytes: int = 0
    problems: list[str] = field(default_factory=list)


def run_with_faults(
    model_directory, submissions, fault_names, *, seed=0, lease_seconds=15, outage_seconds=8
):
    """Score `submissions` while injecting faults one after another, and return a `FaultReport`.

    Args:
        model_directory: The models of every prompt in `submissions`.
        submissions: Request bodies, each with `id`, `prompt` and `text`.
        fault_names: The faults in order, or a function that returns them, given the names of all
            faults and a random generator.
        seed: Seeds the choice of faults and their timing.
        lease: The coordinator's lease on a dispatched batch, in seconds.
        outage: How long a server stays frozen, in seconds.
    """
    rng, models = random.Random(seed), load_models_by_prompt(model_directory)
    model_bytes = sum(path.stat().st_size for path in Path(model_directory).iterdir())
    result_bytes = MAX_BYTES_PER_RESULT * len(submissions)
    report = FaultReport(
        len(submissions), max_redis_bytes=MAX_OVERHEAD_BYTES + result_bytes + model_bytes * 5 // 4
    )
    with ExitStack() as stack:
        injector = FaultInjector(stack, model_directory, submissions, lease_seconds, outage_seconds)
        faults, stop_event, polled_outcomes = injector.get_faults(), threading.Event(), []
        if callable(fault_names):
            fault_names = fault_names(list(faults), rng)
        pool = stack.enter_context(ThreadPoolExecutor(3))
        stack.callback(stop_event.set)
        pool.submit(_watch_redis_memory, injector, report, stop_event)
        pool.submit(_poll_feed, injector, polled_outcomes, stop_event)
        injector.score_live(submissions[0])
        for index, name in enumerate(fault_names):
            probe, *load = submissions[1 + index :: len(fault_names)]
            load_future = pool.submit(injector.submit_by_http_and_stream, load)
            time.sleep(rng.uniform(0.1, 0.6))
            with injector.cleanup:
                faults[name]()
                fault_end_time = time.monotonic()
                injector.score_live(probe)
                recovery_seconds = time.monotonic() - fault_end_time
                report.recovery_times.append((name, recovery_seconds))
            load_future.result()
            if lost_submissions := injector.find_missing(load + injector.extra_submissions):
                if name != ROLLBACK_FAULT:
                    problem = f"{len(lost_submissions)} accepted essays were lost: {name}."
                    report.problems.append(problem)
                # Resubmit, as a delivery system must after the ledger has been rolled back.
                injector.submit_by_http(lost_submissions)
            print(f"{index + 1:3} {name}: {recovery_seconds:.1f} s", file=sys.stderr)
        injector.api.wait_until_drained(600)
        submissions = submissions + injector.extra_submissions
        report.essay_count = len(submissions)
        feed = injector.api.read_feed()
        report.problems += _check_verdicts(models, submissions, feed)
        report.problems += _check_counters(injector.api, len(submissions))
        report.problems += _check_consumers(injector.create_redis_client(), polled_outcomes, feed)
        report.problems += _check_limits(report)
    return report


def _watch_redis_memory(injector, report, stop_event):
    while not stop_event.wait(0.25):
        with suppress(redis.RedisError), injector.create_redis_client() as client:
            used_bytes = client.info("memory")["used_memory"]
            report.peak_redis_bytes = max(report.peak_redis_bytes, used_bytes)


def _poll_feed(injector, outcomes, stop_event):
    """Keep `outcomes` in step with the feed, following the protocol in docs/delivery.md."""
    cursor = 0
    while not stop_event.wait(0.2):
        with suppress(*TRANSIENT_ERRORS):
            page = injector.api.get("/v1/results", params={"after": cursor}, timeout=5).json()
            if page.get("code") == "cursor_ahead":
                cursor = page["after"]
                outcomes[:] = [outcome for outcome in outcomes if outcome["revision"] <= cursor]
            elif "next" in page:
                outcomes += page["results"]
                cursor = page["next"]


def _read_result_stream(client):
    """Return the outcomes that a consumer holds after reading the whole result stream."""
    outcomes_by_revision = {}
    for _, fields in client.xrange(broker.RESULTS_KEY):
        entry = json.loads(fields[b"data"])
        if entry["status"] != "refused":
            outcomes_by_revision[entry["revision"]] = entry
        elif entry["code"] == "cursor_ahead":
            outcomes_by_revision = {
                revision: outcome
                for revision, outcome in outcomes_by_revision.items()
                if not entry["after"] < revision < entry["until"]
            }
    return list(outcomes_by_revision.values())


def _strip_referrals(outcomes):
    """Only some API keys see referrals, and one can be raised after the outcome's revision."""
    return [outcome | {"referrals": []} for outcome in outcomes]


def _check_verdicts(models, submissions, feed):
    """Yield a problem unless the feed has one verdict for each essay, equal to the offline one."""
    submitted_ids = Counter(submission["id"] for submission in submissions)
    if Counter(outcome["id"] for outcome in feed) != submitted_ids:
        yield f"The feed has {len(feed)} verdicts; expected one each for {len(submissions)} essays."
    if failed_ids := [outcome["id"] for outcome in feed if outcome["status"] == "failed"]:
        yield f"These essays failed: {failed_ids}"
    outcomes_by_id = {outcome["id"]: outcome for outcome in feed}
    for prompt, model in models.items():
        bodies = [submission for submission in submissions if submission["prompt"] == prompt]
        offline_outcomes = model.score([body["text"] for body in bodies], prompt=prompt)
        for body, offline_outcome in zip(bodies, offline_outcomes, strict=True):
            expected = offline_outcome.model_dump(mode="json", include={*Verdict.model_fields})
            actual = outcomes_by_id.get(body["id"], {})
            if not expected.items() <= actual.items():
                yield f"{body['id']} has the outcome {actual}; expected {expected}."


def _check_counters(api, essay_count):
    for name in ("corater_accepted_total", "corater_judged_total", "corater_essays"):
        if (value := api.get_metric(name)) != essay_count:
            yield f"{name} is {value}; expected {essay_count}."


def _check_consumers(redis_client, polled_outcomes, feed):
    """Yield a problem for each consumer whose outcomes do not converge on the final feed."""
    expected = _strip_referrals(feed)

    def is_up_to_date(get_outcomes):
        return _strip_referrals(get_outcomes()) == expected

    consumers = {
        "feed": lambda: polled_outcomes,
        "stream": partial(_read_result_stream, redis_client),
    }
    for source, get_outcomes in consumers.items():
        try:
            wait_until(partial(is_up_to_date, get_outcomes))
        except TimeoutError:
            yield f"A consumer of the {source} holds outcomes that differ from the ledger's."


def _check_limits(report):
    if report.peak_redis_bytes > report.max_redis_bytes:
        yield (
            f"Redis held {report.peak_redis_bytes:,} bytes; "
            f"expected at most {report.max_redis_bytes:,}."
        )
    for name, seconds in report.recovery_times:
        if seconds > MAX_RECOVERY_SECONDS:
            yield f"Recovery took {seconds:.0f} s; expected at most {MAX_RECOVERY_SECONDS}: {name}."


def _plan_faults(count, fault_names, rng):
    """Choose `count` faults: the last (slowest) one once, and the others in shuffled rounds."""
    *fast_faults, slow_fault = fault_names
    rounds = (rng.sample(fast_faults, len(fast_faults)) for _ in range(count))
    plan = [name for names in rounds for name in names][: count - 1]
    plan.insert(rng.randrange(count), slow_fault)
    return plan


def _print_report(report, prompt_count):
    fault_count = len(report.recovery_times)
    print(f"{report.essay_count:,} essays on {prompt_count} prompts, {fault_count} faults")
    print("| fault | times | longest wait for work to resume |\n|---|---|---|")
    for name in sorted(dict(report.recovery_times)):
        durations = [seconds for fault_name, seconds in report.recovery_times if fault_name == name]
        print(f"| {name} | {len(durations)} | {max(durations):.1f} s |")
    peak_megabytes, max_megabytes = report.peak_redis_bytes >> 20, report.max_redis_bytes >> 20
    print(f"Redis peaked at {peak_megabytes} MB, of {max_megabytes} allowed.")
    problems = "\n".join(report.problems[:_MAX_PRINTED_PROBLEMS])
    print(problems or "Every essay has one verdict, equal to the offline one.")


def main():
    parser = datasets.create_argument_parser(__doc__)
    parser.add_argument("--essays", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=27)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    splits = [*datasets.load_asap(options.data), *datasets.load_persuade(options.data)]
    submissions = [
        {"id": f"{split_index}/{essay.id}/{essay_index}", "prompt": split.name, "text": essay.text}
        for split_index, split in enumerate(splits)
        for essay_index, essay in enumerate(split.train + split.test)
    ]
    submissions = random.Random(options.seed).sample(submissions, options.essays)
    with tempfile.TemporaryDirectory() as model_directory:
        for split in splits:
            stride = len(split.train) // _TRAINING_ESSAY_COUNT
            train_model(replace(split, train=split.train[::stride])).save(Path(model_directory))
        plan_faults = partial(_plan_faults, options.faults)
        report = run_with_faults(model_directory, submissions, plan_faults, seed=options.seed)
    _print_report(report, len(splits))
    sys.exit(bool(report.problems))


if __name__ == "__main__":
    main()
