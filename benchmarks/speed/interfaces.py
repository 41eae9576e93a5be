"""The wall time of each operation through each interface that has it, on a small and large input.

A command's time includes its start-up. The Python library and the service are warmed up first.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from uuid import uuid4

import corater
from benchmarks.datasets import DatasetEssay
from benchmarks.speed import processes
from benchmarks.speed.report import MarkdownTable, Measurement, format_seconds
from benchmarks.speed.service import Deployment, build_submission
from benchmarks.speed.workload import Workload, concatenate_essays
from benchmarks.training import train_model
from corater.model import load_models_by_prompt
from corater_services.client import Client
from tests.support.servers import wait_until
from tests.support.service import ADMIN_KEY
from tests.support.webhook_receiver import WebhookReceiver

INTERFACES = "Python", "CLI", "HTTP", "stream"
_LARGE_ESSAY_COUNT = 500

type CallsByInterface = dict[str, Callable[[], object]]


def measure_interfaces(workload: Workload) -> Iterator[Measurement]:
    """Yield the table of operations and interfaces, timed on the ELLIPSE essays of `workload`."""
    essays = workload.ellipse.test[:_LARGE_ESSAY_COUNT]
    training_essays = workload.ellipse.train
    rows = []
    with (
        Deployment(workload.model_directory) as deployment,
        Client(str(deployment.api.base_url), ADMIN_KEY) as client,
    ):
        operations = _Operations(workload, deployment, client)
        feedback_essays = essays + training_essays[:_LARGE_ESSAY_COUNT]
        for name, prepare_calls, small_input, large_input in (
            ("train", operations.prepare_train, essays[:50], essays),
            ("score", operations.prepare_score, essays[:1], essays),
            ("explain", operations.prepare_explain, essays[:1], [concatenate_essays(essays[:10])]),
            ("feedback", operations.prepare_feedback, essays[:1], feedback_essays),
            ("evaluate", operations.prepare_evaluate, essays[:50], essays),
            ("similar", operations.prepare_similar, essays[:2], essays),
            ("submit", operations.prepare_submit, essays[:1], essays),
            ("reads", operations.prepare_ratings, essays[:1], essays),
            ("export", operations.prepare_export, essays[:1], essays),
            ("webhooks", operations.prepare_webhooks, essays[:1], essays),
        ):
            warm_up_essays = training_essays[-len(small_input) :]
            for interface, call in prepare_calls(warm_up_essays).items():
                if interface != "CLI":
                    call()
            durations = defaultdict(list)
            for input_essays in (small_input, large_input):
                for interface, call in prepare_calls(input_essays).items():
                    durations[interface].append(processes.measure_wall_seconds(call))
            essay_counts = f"{len(small_input)}/{len(large_input)}"
            sizes = "400/4,000 words" if name == "explain" else essay_counts
            cells = (format_seconds(durations[interface]) for interface in INTERFACES)
            rows.append((name, sizes, *cells))
    yield MarkdownTable(("seconds", "essays", *INTERFACES), rows)


class _Operations:
    """Each `prepare_` method does an operation's untimed setup, and returns the calls to time."""

    def __init__(self, workload: Workload, deployment: Deployment, client: Client) -> None:
        self._workload = workload
        self._deployment = deployment
        self._client = client
        self._request_json = deployment.api.request_json
        models = load_models_by_prompt(workload.model_directory)
        self._model = models[workload.ellipse.train[0].prompt]
        self._model_options = "--models", workload.model_directory
        self._output_options = "--out", workload.scratch_directory / "out.csv"
        self._service_options = "--url", client.url, "--key", ADMIN_KEY

    def prepare_train(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to train a pooled model on `essays`."""
        output_directory = self._workload.scratch_directory / "trained"
        return {
            "Python": partial(train_model, replace(self._workload.ellipse, train=essays)),
            "CLI": self._prepare_command("train", essays, "--pool", "--out", output_directory),
        }

    def prepare_score(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to score `essays` without the service."""
        texts, prompts = _get_texts_and_prompts(essays)
        options = *self._model_options, *self._output_options
        return {
            "Python": partial(self._model.score, texts, prompt=prompts),
            "CLI": self._prepare_command("score", essays, *options),
        }

    def prepare_explain(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to explain the score of the only essay in `essays`."""
        (essay,) = essays
        path = f"/v1/essays/{self._deployment.score_live(essay)['id']}/explanation"
        return {
            "Python": partial(self._model.explain, essay.text, prompt=essay.prompt),
            "CLI": self._prepare_command("explain", essays, *self._model_options),
            "HTTP": partial(self._request_json, "GET", path),
        }

    def prepare_feedback(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to give feedback on `essays`.

        Python and HTTP return the JSON. The command also writes the pages and the class report.
        """
        outcomes = self._deployment.score_in_batches(essays)
        paths = [f"/v1/essays/{outcome['id']}/feedback" for outcome in outcomes]
        texts, prompts = _get_texts_and_prompts(essays)
        options = *self._model_options, "--out", self._workload.scratch_directory / "feedback"
        return {
            "Python": partial(self._model.feedback_many, texts, prompt=prompts),
            "CLI": self._prepare_command("feedback", essays, *options),
            "HTTP": lambda: [self._request_json("GET", path) for path in paths],
        }

    def prepare_evaluate(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to evaluate the model against the human scores of `essays`."""
        texts, prompts = _get_texts_and_prompts(essays)
        scores = [essay.score for essay in essays]
        run_command = self._prepare_command("evaluate", essays, *self._model_options)
        return {
            "Python": partial(
                corater.evaluate, scores, texts=texts, model=self._model, prompt=prompts
            ),
            "CLI": partial(run_command, exit_codes=(0, 1)),  # 1: the model fails acceptance.
        }

    def prepare_similar(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to find the pairs of `essays` that share text."""
        options = *self._model_options, *self._output_options
        return {"CLI": self._prepare_command("similar", essays, *options)}

    def prepare_submit(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to send `essays` through the five workers and wait for the last outcome."""
        client = self._client

        def submit_with_client() -> None:
            ids = [receipt.id for receipt in client.submit_many(map(build_submission, essays))]
            while queued_ids := [
                essay_id
                for essay_id, outcome in client.outcomes(ids).items()
                if outcome.status == "queued"
            ]:
                client.outcome(queued_ids[-1], wait=60)

        options = *self._service_options, *self._output_options
        return {
            "Python": submit_with_client,
            "CLI": self._prepare_command("submit", essays, *options),
            "HTTP": partial(self._deployment.score_in_batches, essays),
            "stream": partial(self._deployment.score_by_stream, essays),
        }

    def prepare_ratings(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to post one rating for each of `essays`. Each interface rates its own copies."""

        def create_ratings() -> list[dict[str, object]]:
            outcomes = self._deployment.score_in_batches(essays)
            return [{"id": outcome["id"], "rater": "r", "score": 3} for outcome in outcomes]

        path = self._workload.scratch_directory / "ratings.jsonl"
        path.write_text("\n".join(map(json.dumps, create_ratings())))
        body = {"reads": create_ratings()}
        return {
            "CLI": partial(processes.run_command, "reads", "submit", path, *self._service_options),
            "HTTP": partial(self._request_json, "POST", "/v1/reads", json=body),
        }

    def prepare_export(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to export the results of a new sitting that holds `essays`."""
        sitting = uuid4().hex
        self._deployment.score_in_batches(essays, sitting=sitting)
        options = *self._service_options, *self._output_options
        return {
            "Python": lambda: list(self._client.sitting_results(sitting)),
            "CLI": partial(processes.run_command, "sittings", "export", sitting, *options),
            "HTTP": partial(self._request_json, "GET", f"/v1/sittings/{sitting}/results"),
        }

    def prepare_webhooks(self, essays: list[DatasetEssay]) -> CallsByInterface:
        """Prepare to submit `essays` and wait until a webhook has received the last outcome."""
        api = self._deployment.api

        def submit_and_await_delivery() -> None:
            with WebhookReceiver() as receiver:
                receiver.subscribe(api)
                self._deployment.submit_batches(essays)
                wait_until(lambda: len(receiver.deliveries) >= len(essays))
                api.delete(f"/v1/webhooks/{receiver.id}").raise_for_status()

        return {"HTTP": submit_and_await_delivery}

    def _prepare_command(
        self, command: str, essays: Sequence[DatasetEssay], *options: object
    ) -> Callable[..., object]:
        return partial(processes.run_command, command, self._workload.write_csv(essays), *options)


def _get_texts_and_prompts(essays: Sequence[DatasetEssay]) -> tuple[list[str], list[str]]:
    return [essay.text for essay in essays], [essay.prompt for essay in essays]
