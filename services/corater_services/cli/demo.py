"""`corater demo`: training and serving on the bundled sample, with nothing to set up."""

import secrets
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

import corater
from corater import sample
from corater.agreement import statistics
from corater.sample import SampleEssay
from corater.schema.outcome import Outcome
from corater_services import logs
from corater_services.cli.connection import build_prompt_path
from corater_services.cli.output import print_table
from corater_services.client import Client
from corater_services.coordinator.settings import Settings
from corater_services.schemas.auth import NewApiKey
lazy from corater_services import simulation
lazy from corater_services.coordinator.server import serve_in_thread

app = typer.Typer()

SIMULATED_PROMPT = "simulated-drift"
_HELD_OUT_COUNT = 24
_UNRATED_COUNT = 4
"""Held-out essays that are left for the user to rate."""
_SCORING_TIMEOUT_SECONDS = 300
_OFF_TOPIC_TEXT = (
    "To change a bicycle tyre, first turn the bicycle over and open the quick release. Lever the "
    "tyre off the rim, pull out the tube, and feel inside for the thorn or glass that caused the "
    "puncture. Put a little air into the new tube, so that it keeps its shape, and tuck it in. "
    "Work the bead back over the rim with your thumbs, pump the tyre hard, and test the brakes."
)


@app.command("demo")
def run_demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Stay up, so that you can look at the pages.")
    ] = False,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For --serve; 0 is any.")] = 8000,
) -> None:
    """Score the bundled sample with the base model, then with a model that is trained on it.

    It needs no Redis and no network, and leaves nothing behind.

    \b
    Example:
      corater demo
      corater demo --serve
    """
    essays = sample.essays()
    training_essays, held_out_essays = essays[:-_HELD_OUT_COUNT], essays[-_HELD_OUT_COUNT:]
    typer.echo(
        f"The sample is {len(essays)} essays, model-written and model-labelled: it shows how "
        "corater works,\nnot how well it scores real students."
    )
    _show_base_model(essays)
    typer.echo(f"\nTraining on {len(training_essays)} of them, to get final scores...")
    logs.configure("error")
    if serve:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    with TemporaryDirectory(prefix="corater-demo-") as state_directory:
        model_directory, admin_key = Path(state_directory, "models"), secrets.token_hex(12)
        _train_model(training_essays, sample.PROMPT_NAME, model_directory)
        if serve:
            _train_model(training_essays, SIMULATED_PROMPT, model_directory)
        # Not validated, so that no CORATER_* variable can point the demo at a real ledger.
        settings = Settings.model_construct(
            state_dir=Path(state_directory),
            models=model_directory,
            port=port if serve else 0,
            admin_key=admin_key,
        )
        with serve_in_thread(settings) as server, Client(server.url, admin_key) as client:
            policy_path = build_prompt_path(sample.PROMPT_NAME, "policy")
            client.request("PUT", policy_path, {"audit_rate": 1})
            _score_essays(client, held_out_essays)
            if serve:
                _serve_until_interrupted(client, admin_key, essays)
    if not serve:
        typer.echo(
            "\nNext: `corater demo --serve` for the pages, or `corater score YOUR-ESSAYS.csv`."
        )


def _show_base_model(essays: Sequence[SampleEssay]) -> None:
    """Score `essays` with the base model, and print the mean result for each label."""
    typer.echo("\nWith no marks and no training, the base model scores them from 1 to 6...\n")
    outcomes = corater.load_base_model().score([essay.text for essay in essays])
    scores_by_label: dict[int, list[float]] = {essay.score: [] for essay in essays}
    for essay, outcome in zip(essays, outcomes, strict=True):
        if outcome.machine_score is not None:
            scores_by_label[essay.score].append(outcome.machine_score)
    rows = [
        (label, len(scores), f"{fmean(scores):.1f}")
        for label, scores in sorted(scores_by_label.items())
        if scores
    ]
    print_table(("label", "essays", "mean machine score"), rows)
    unscored_count = sum(outcome.machine_score is None for outcome in outcomes)
    typer.echo(
        f"\nIt gives no score to {unscored_count} that are too short. It cannot know how strict "
        "these labels are,\nso it holds the rest as `unvalidated`."
    )


def _train_model(essays: Sequence[SampleEssay], prompt_name: str, model_directory: Path) -> None:
    prompt = sample.prompt()
    if prompt_name == SIMULATED_PROMPT:
        label = "SIMULATED: the sample again, with readers who grow harsher."
        prompt = prompt.model_copy(update={"question": f"{label} {prompt.question}"})
    texts, scores = [essay.text for essay in essays], [essay.score for essay in essays]
    model = corater.train(texts, scores, prompt=prompt_name, prompts={prompt_name: prompt})
    model.save(model_directory)


def _score_essays(client: Client, essays: Sequence[SampleEssay]) -> None:
    """Score `essays` and three anomalous texts, and print their outcomes."""
    median_essay = sorted(essays, key=lambda essay: essay.score)[len(essays) // 2]
    anomalies = {
        "pasted-thrice": "\n\n".join([median_essay.text] * 3),
        "off-topic": _OFF_TOPIC_TEXT,
        "blank": "",
    }
    texts = {essay.id: essay.text for essay in essays} | anomalies
    typer.echo(
        f"Sending the other {len(essays)}, and {len(anomalies)} that a person should see...\n"
    )
    client.submit_many(
        {"id": id, "text": text, "prompt": sample.PROMPT_NAME, "sitting": "demo"}
        for id, text in texts.items()
    )
    outcomes = [client.outcome(id, wait=_SCORING_TIMEOUT_SECONDS) for id in texts]

    labels = {essay.id: essay.score for essay in essays}
    rows = (
        (
            outcome.id,
            labels.get(outcome.id),
            outcome.machine_score,
            outcome.final_score,
            outcome.status,
            " ".join(outcome.advisories),
        )
        for outcome in outcomes
    )
    print_table(("essay", "label", "machine", "final", "status", "advisories"), rows)
    typer.echo(f"\n{_describe_agreement(labels, outcomes)}")


def _describe_agreement(labels: dict[str, int], outcomes: Sequence[Outcome]) -> str:
    machine_scores = {
        outcome.id: outcome.machine_score
        for outcome in outcomes
        if outcome.id in labels and outcome.machine_score is not None
    }
    score_lists = [labels[id] for id in machine_scores], list(machine_scores.values())
    return (
        f"Agreement with the labels on {len(machine_scores)} held-out essays: "
        f"QWK {statistics.compute_qwk(*score_lists):.2f}, "
        f"exact {statistics.compute_exact_agreement(*score_lists):.0%}, "
        f"within one point {statistics.compute_adjacent_agreement(*score_lists, step=1):.0%}."
    )


def _serve_until_interrupted(client: Client, admin_key: str, essays: Sequence[SampleEssay]) -> None:
    """Submit simulated ratings, print the URL and API keys, and wait for Ctrl-C."""
    typer.echo(f"\nSimulating readers, who drift on the prompt {SIMULATED_PROMPT}...")
    simulation.simulate_ratings(client, essays[-_HELD_OUT_COUNT:-_UNRATED_COUNT])
    simulation.simulate_drift(client, SIMULATED_PROMPT, essays)
    rater_key = client.call(NewApiKey, "POST", "/v1/keys", {"name": "reader", "role": "rate"}).key
    typer.echo(f"\nOpen {client.url} and sign in with the key {admin_key}")
    typer.echo(f"To read essays blind, use a reader's: {rater_key}\nCtrl-C stops the demo.")
    try:
        while True:
            time.sleep(3600)
    except KeyboardInterrupt:
        typer.echo("Stopped.")
