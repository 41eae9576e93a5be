"""Simulated raters, toy models with baselines from their ratings, and API calls that rate."""

import numpy as np

from corater.schema.scale import Scale
from corater.serialization.manifest import Baseline
from corater.serialization.model_file import ModelFile
from tests.support.toy import build_toy_model

SIX_POINT_SCALE = Scale(min=1, max=6)


def simulate_scores(count, seed=0, shift=0.0, noise=0.55):
    """Return `count` human scores and machine scores from 1 to 6, by default at a QWK near .83.

    The rater's error has mean `shift` and standard deviation `noise`.
    """
    rng = np.random.default_rng(seed)
    machine = SIX_POINT_SCALE.round_to_point(rng.normal(3.5, 1, count))
    return SIX_POINT_SCALE.round_to_point(machine + shift + rng.normal(0, noise, count)), machine


def build_baseline(count=1000, seed=99, **fields):
    human, machine = simulate_scores(count, seed)
    return Baseline(human=human, machine=machine, unrounded=machine, **fields)


def build_rated_model(*prompts, bonus=0, **manifest_fields):
    """Return a toy model with a simulated baseline, and `manifest_fields` in its manifest."""
    manifest = build_toy_model(*prompts, bonus=bonus).manifest
    return ModelFile.build(
        manifest.model_copy(update={"baseline": build_baseline(), **manifest_fields}), {}
    )


def simulate_short_answer_scores(count, seed=0):
    """Return the scores of two raters and of the machine, and the machine's confidence.

    The raters agree closely. The machine's error grows as its confidence falls.
    """
    rng = np.random.default_rng(seed)
    quality, confidence = rng.normal(3.5, 1.3, count), rng.random(count)
    errors = rng.normal(0, 0.25, (2, count)), rng.normal(0, 1.8 * (1 - confidence), (1, count))
    return *SIX_POINT_SCALE.round_to_point(quality + np.concatenate(errors)), confidence


def build_routed_model(review_share):
    """Return a model that fails acceptance unless its least certain essays go to review."""
    human, human2, machine, confidence = simulate_short_answer_scores(1000)
    is_uncertain = confidence < np.quantile(confidence, review_share)
    columns = {
        "human2": human2,
        "advisories": [("uncertain",) * int(flag) for flag in is_uncertain],
    }
    baseline = Baseline(human=human, machine=machine, unrounded=machine, **columns)
    return build_rated_model(baseline=baseline)


def submit_with_machine_scores(
    api, machine_scores, *, prefix="e", prompt="p", groups=None, word="word"
):
    """Submit essays to which the toy stages give `machine_scores`, and return their ids."""
    essays = [
        {"id": f"{prefix}{index}", "prompt": prompt, "text": " ".join([word] * int(score))}
        | ({"groups": groups[index]} if groups else {})
        for index, score in enumerate(machine_scores)
    ]
    _submit_and_wait(api, essays)
    return [essay["id"] for essay in essays]


def post_ratings(api, essay_ids, scores, rater="ann", **fields):
    ratings = [
        {"id": essay_id, "rater": rater, "score": float(score), **fields}
        for essay_id, score in zip(essay_ids, scores, strict=True)
    ]
    results = api.request_json("POST", "/v1/reads", json={"reads": ratings})["results"]
    assert all(result["accepted"] for result in results), results[0]
    return [result["read"] for result in results]


def post_rating(api, essay_id, score, rater="ann", **fields):
    return api.request_json(
        "POST", f"/v1/essays/{essay_id}/reads", json={"rater": rater, "score": score, **fields}
    )


def get_status_and_score(api, essay_id):
    outcome = api.get_outcome(essay_id)
    return outcome["status"], outcome["final_score"]


def set_policy(api, prompt="p", **policy):
    return api.request_json("PUT", f"/v1/prompts/{prompt}/policy", json=policy)


def open_unmodelled_prompt(api, prompt, **policy):
    """Open `prompt` with a scale from 1 to 6 and no model, and set its `policy`."""
    api.request_json("PUT", f"/v1/prompts/{prompt}", json={"scale": {"min": 1, "max": 6}})
    set_policy(api, prompt, **policy)


def add_validity_essays(api, scores, prompt="p"):
    """Add an essay "validity INDEX SCORE" for each of `scores`, and return their ids."""
    essays = [
        {"text": f"validity {index} {score}", "score": score, "rationale": "It is plain."}
        for index, score in enumerate(scores)
    ]
    path = f"/v1/prompts/{prompt}/validity-essays"
    return api.request_json("POST", path, json={"essays": essays})["ids"]


def rate_next_essay(api, rater, shift=0):
    """Rate the next essay `shift` above its agreed score or its word count, and return its text."""
    response = api.post("/v1/reviews/next", json={"rater": rater})
    if response.status_code == 204:
        return None
    essay = response.json()
    words = essay["text"].split()
    score = int(words[-1]) if words[0] == "validity" else len(words)
    post_rating(api, essay["id"], score + shift, rater)
    return essay["text"]


def get_raters(api, **query):
    """Return the raters' statistics by name."""
    return {
        row["rater"]: row for row in api.request_json("GET", "/v1/raters", params=query)["raters"]
    }


def claim_next_essay(api, rater, **fields):
    """Claim the next essay in the review queue for `rater`, and return its id or None."""
    response = api.post("/v1/reviews/next", json={"rater": rater, **fields})
    assert response.is_success
    return response.json()["id"] if response.status_code == 200 else None


def get_decision(api, essay_id):
    """Return the final score, the condition code, and who decided them."""
    outcome = api.get_outcome(essay_id)
    return outcome["final_score"], outcome["condition_code"], outcome["decided_by"]


def submit_to_sitting(api, texts, sitting="s", prompt="p"):
    """Submit `texts`, keyed by essay id, to `sitting`, and wait for their verdicts."""
    essays = [
        {"id": id, "prompt": prompt, "text": text, "sitting": sitting, "candidate": f"c-{id}"}
        for id, text in texts.items()
    ]
    _submit_and_wait(api, essays)


def rescore_with_model(api, model):
    """Activate `model`, rescore the prompt "p", and return how many essays were queued."""
    api.install_model(model)
    queued_count = api.request_json("POST", "/v1/prompts/p/rescore")["queued"]
    api.wait_until_drained()
    return queued_count


def _submit_and_wait(api, essays):
    response = api.request_json("POST", "/v1/batches", json={"essays": essays})
    assert response["accepted"] == len(essays)
    api.wait_until_drained()
