"""Simulated raters of the bundled sample, to demonstrate and test the drift alarms."""

import random
from collections.abc import Sequence

from corater.sample import SampleEssay
from corater_services.client import Client, quote_segment

_RATERS = ("simulated-1", "simulated-2", "simulated-3")
_HARSH_PROBABILITY_BY_ROUND = (0, 0, 0, 0, 0.2, 0.4, 0.6, 0.7, 0.8)
_ESSAYS_PER_ROUND = 30
_SCORING_TIMEOUT_SECONDS = 300


def simulate_ratings(
    client: Client, essays: Sequence[SampleEssay], harsh_probability: float = 0
) -> None:
    """Wait until each essay is scored, and submit one rating for it.

    Args:
        client: A client whose key may submit ratings.
        essays: Essays that were already submitted. The first one's id seeds the simulation.
        harsh_probability: The probability that a rating is one point below the essay's label.
    """
    rng = random.Random(essays[0].id)
    ratings = []
    for essay in essays:
        client.outcome(essay.id, wait=_SCORING_TIMEOUT_SECONDS)
        score = max(1, essay.score - (rng.random() < harsh_probability))
        ratings.append({"id": essay.id, "rater": rng.choice(_RATERS), "score": score})
    client.request("POST", "/v1/reads", {"reads": ratings}, repeatable=True)


def simulate_drift(client: Client, prompt: str, essays: Sequence[SampleEssay]) -> None:
    """Replay `essays` on `prompt` through `client`, all audited by raters who grow harsher."""
    client.request("PUT", f"/v1/prompts/{quote_segment(prompt)}/policy", {"audit_rate": 1})
    for round_index, harsh_probability in enumerate(_HARSH_PROBABILITY_BY_ROUND):
        first_index = round_index * _ESSAYS_PER_ROUND
        round_essays = [
            essays[index % len(essays)]._replace(id=f"simulated-{index + 1:03}")
            for index in range(first_index, first_index + _ESSAYS_PER_ROUND)
        ]
        client.submit_many(
            {
                "id": essay.id,
                "prompt": prompt,
                "text": essay.text,
                "groups": {"simulated class": "AB"[index % 2]},
            }
            for index, essay in enumerate(round_essays)
        )
        simulate_ratings(client, round_essays, harsh_probability)
