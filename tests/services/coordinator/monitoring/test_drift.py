"""Drift monitoring in the service: agreement metrics, alarms, and findings about raters."""

import json

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from corater.serialization.manifest import Baseline
from corater_services.coordinator.monitoring import agreement, tables
from tests.support.browsers import PageClient
from tests.support.ratings import (
    add_validity_essays,
    build_rated_model,
    post_ratings,
    rate_next_essay,
    set_policy,
    simulate_scores,
    submit_with_machine_scores,
)
from tests.support.service import serve_in_process


@pytest.fixture
def audited_api(stages, tmp_path):
    """A coordinator that draws every essay for the audit."""
    with serve_in_process(tmp_path, build_rated_model(), audit_rate=1) as api:
        yield api


def get_quality(api):
    return api.request_json("GET", "/v1/prompts/p/quality")


def get_history(api, **query):
    return api.request_json("GET", "/v1/prompts/p/history", params=query)


def get_alarms_by_kind(api):
    return {alarm["kind"]: alarm for alarm in api.request_json("GET", "/v1/alarms")["alarms"]}


def get_findings_by_rater(api):
    return {rater["rater"]: rater["finding"] for rater in get_quality(api)["raters"]}


def acknowledge_alarms(api, body=None):
    for alarm in get_alarms_by_kind(api).values():
        api.request_json("POST", f"/v1/alarms/{alarm['id']}/acknowledge", json=body)


def simulate_one_rater(api, essay_count, seed, shift):
    """Submit and rate essays. The rater scores `shift` points above the engine on average."""
    human_scores, machine_scores = simulate_scores(essay_count, seed, shift)
    essay_ids = submit_with_machine_scores(api, machine_scores, prefix=f"s{seed}-")
    post_ratings(api, essay_ids, human_scores)


def simulate_three_raters(api, essay_count, seed, cy_shift=0, common_shift=0):
    """Rate new essays round-robin. Every rater has `common_shift`, and "cy" also has `cy_shift`."""
    raters = np.resize(["ann", "bob", "cy"], essay_count)
    shifts = common_shift + cy_shift * (raters == "cy")
    human_scores, machine_scores = simulate_scores(essay_count, seed, shift=shifts)
    essay_ids = submit_with_machine_scores(api, machine_scores, prefix=f"s{seed}-")
    ratings = [
        {"id": essay_id, "rater": rater, "score": score}
        for essay_id, rater, score in zip(essay_ids, raters, human_scores, strict=True)
    ]
    api.request_json("POST", "/v1/reads", json={"reads": ratings})
    return essay_ids


def test_the_state_is_healthy_only_with_enough_recent_ratings(audited_api, monkeypatch):
    api = audited_api
    assert get_quality(api)["state"] == "too_few_reads"
    assert api.get_metric("corater_agreement_reads", prompt="p") == 0
    assert api.get_metric("corater_agreement_qwk") is None
    human_scores, machine_scores = simulate_scores(150)
    essay_ids = submit_with_machine_scores(api, machine_scores)
    post_ratings(api, essay_ids[:99], human_scores[:99])
    assert api.get_metric("corater_drift_state", state="too_few_reads") == 1
    post_ratings(api, essay_ids[99:], human_scores[99:])
    assert get_quality(api)["state"] == "healthy"
    expected_qwk = cohen_kappa_score(
        human_scores, machine_scores, weights="quadratic", labels=range(1, 7)
    )
    assert api.get_metric("corater_agreement_qwk") == pytest.approx(expected_qwk)
    assert api.get_metric("corater_agreement_qwk_low") < expected_qwk

    monkeypatch.setattr(agreement, "_MAX_RATING_LAG_SECONDS", 0)
    submit_with_machine_scores(api, [3], prefix="later")
    assert get_quality(api)["state"] == "too_few_reads"


def test_an_alarm_stays_open_through_recovery_and_a_restart_until_acknowledged(
    stages, tmp_path, database_url
):
    settings = {"database_url": database_url, "audit_rate": 1}
    with serve_in_process(tmp_path, build_rated_model(), **settings) as api:
        simulate_one_rater(api, 155, seed=1, shift=-0.4)
        assert "higher" in get_alarms_by_kind(api)["bias"]["detail"]
        simulate_one_rater(api, 300, seed=2, shift=0.1)
        quality_before_restart, history_before_restart = get_quality(api), get_history(api)
        assert quality_before_restart["evidence"]["bias"] < 1
    with serve_in_process(tmp_path, **settings) as api:
        assert get_quality(api) == quality_before_restart
        assert get_history(api) == history_before_restart
        assert api.get_metric("corater_drift_alarm", kind="bias", prompt="p") == 1
        acknowledge_alarms(api, {"note": "Retrained."})
        assert get_quality(api)["state"] == "rechecking"
        assert api.get_metric("corater_drift_alarm") == 0
        # A correction retests the old ratings, which must not raise the acknowledged alarm again.
        post_ratings(api, ["s2-0"], [1])
        assert get_alarms_by_kind(api) == {}
        simulate_one_rater(api, 150, seed=3, shift=-0.5)
        assert "bias" in get_alarms_by_kind(api)
        history = get_history(api, limit=3)
        assert [point["reads"] for point in history["points"]] == [580, 590, 600, 605]
        assert history["alarms"][-1]["note"] == "Retrained."
        assert get_history(api, before=history["before"])["points"][-1]["reads"] == 570


def test_corrected_ratings_give_the_same_metrics_as_ratings_that_needed_no_correction(
    stages, tmp_path
):
    human_scores, machine_scores = simulate_scores(120)
    groups = [{"language": "AB"[index % 2]} for index in range(120)]
    qualities = []
    for name, initial_scores in (("right", human_scores), ("wrong", 7 - human_scores)):
        with serve_in_process(tmp_path / name, build_rated_model(), audit_rate=1) as api:
            essay_ids = submit_with_machine_scores(api, machine_scores, groups=groups)
            post_ratings(api, essay_ids, initial_scores)
            post_ratings(api, essay_ids, human_scores)
            qualities.append(get_quality(api))
    expected_quality, corrected_quality = qualities
    for field in ("agreement", "confusion", "groups", "raters"):
        assert corrected_quality[field] == expected_quality[field]
    assert corrected_quality["evidence"] == pytest.approx(expected_quality["evidence"])


def test_a_subgroup_alarm_names_the_shifted_group_and_a_small_group_is_suppressed(audited_api):
    api = audited_api
    unbiased_scores, machine_scores = simulate_scores(600)
    harsh_scores, _ = simulate_scores(600, shift=-0.7)
    languages = ["Rare" if index < 5 else "ABCD"[index % 4] for index in range(600)]
    groups = [{"language": language} for language in languages]
    essay_ids = submit_with_machine_scores(api, machine_scores, groups=groups)
    human_scores = np.where(np.array(languages) == "C", harsh_scores, unbiased_scores)
    post_ratings(api, essay_ids, human_scores)
    assert "language = C the engine scores higher" in get_alarms_by_kind(api)["subgroup"]["detail"]
    assert api.get_metric("corater_group_smd", group="C") > 0.4
    assert get_quality(api)["groups"]["language"][-1]["suppressed"]
    assert api.get_metric("corater_group_smd", group="Rare") is None


def test_a_population_shift_raises_an_alarm_without_ratings(stages, tmp_path):
    with serve_in_process(tmp_path, build_rated_model()) as api:
        submit_with_machine_scores(api, simulate_scores(500)[1])
        assert get_alarms_by_kind(api) == {}
        submit_with_machine_scores(api, simulate_scores(300)[1].clip(max=2), prefix="weak")
        assert get_alarms_by_kind(api)["population"]["detail"] == "The mean score has fallen."
        with api.create_role_client("admin", ["another"]) as limited_api:
            assert get_alarms_by_kind(limited_api) == {}
            assert limited_api.post("/v1/alarms/1/acknowledge").status_code == 404


def test_no_rater_is_shown_as_in_line_when_all_raters_have_shifted(audited_api):
    simulate_three_raters(audited_api, 300, seed=0)
    assert PageClient(audited_api).get_page("/prompt", name="p").text.count("In line") == 3
    simulate_three_raters(audited_api, 300, seed=1, common_shift=-0.7)
    page_text = PageClient(audited_api).get_page("/prompt", name="p").text
    assert (page_text.count("In line"), page_text.count("Moved with the rest")) == (0, 3)


def test_a_new_model_that_scores_a_point_higher_is_named_as_the_cause(audited_api):
    simulate_three_raters(audited_api, 90, seed=0)
    # It was trained on scores that are a point higher, so its own baseline shows no shift.
    human, machine = np.minimum(np.array(simulate_scores(1000, seed=99)) + 1, 6)
    baseline = Baseline(human=human, machine=machine, unrounded=machine)
    audited_api.install_model(build_rated_model(bonus=1, baseline=baseline))
    simulate_three_raters(audited_api, 60, seed=1)
    detail = get_alarms_by_kind(audited_api)["bias"]["detail"]
    assert "The model changed" in detail and "has risen" in detail
    assert "Roll the model back" in PageClient(audited_api).get_page("/prompt", name="p").text


@pytest.mark.parametrize(
    ("validity_shift", "expected_cause"), [(0, "students"), (-1, "all_readers")]
)
def test_validity_ratings_tell_changed_essays_from_changed_raters(
    audited_api, validity_shift, expected_cause
):
    api = audited_api
    simulate_three_raters(api, 90, seed=1, common_shift=-1)
    assert not get_quality(api)["diagnoses"]["bias"]["confirmed_by_validity"]
    set_policy(api, validity_rate=1)
    add_validity_essays(api, [2, 3, 4, 5])
    submit_with_machine_scores(api, [3], prefix="waiting")
    for rater in ("ann", "bob", "cy") * 4:
        rate_next_essay(api, rater, validity_shift)
    diagnosis = get_quality(api)["diagnoses"]["bias"]
    assert (diagnosis["cause"], diagnosis["confirmed_by_validity"]) == (expected_cause, True)


def test_only_the_harsh_rater_is_flagged(audited_api):
    api = audited_api
    for seed, (rater, shift) in enumerate({"ann": 0, "bob": 0, "cy": -0.6}.items()):
        human_scores, machine_scores = simulate_scores(100, seed, shift)
        essay_ids = submit_with_machine_scores(api, machine_scores, prefix=rater)
        post_ratings(api, essay_ids, human_scores, rater)
    assert get_findings_by_rater(api) == {"ann": "in_line", "bob": "in_line", "cy": "harsh"}
    assert api.get_metric("corater_rater_severity", rater="cy") == pytest.approx(0.55, abs=0.2)


def test_rating_only_the_held_essays_does_not_count_as_an_audit(audited_api):
    api = audited_api
    human_scores, machine_scores = simulate_scores(400)
    released_ids = submit_with_machine_scores(api, machine_scores)
    held_ids = submit_with_machine_scores(api, [4] * 60, prefix="held", word="HOLD")
    post_ratings(api, held_ids, [1] * 60)
    assert get_quality(api)["reads"] <= 3
    assert get_alarms_by_kind(api).keys() <= {"population"}
    post_ratings(api, released_ids, human_scores)
    assert get_quality(api)["reads"] == 460


def test_a_rater_who_becomes_harsh_is_flagged_until_a_recheck_passes(
    stages, tmp_path, database_url
):
    expected_suffix = "cross-validation. One reader moved, and the others did not: 'cy'."
    settings = {"database_url": database_url, "audit_rate": 1}
    with serve_in_process(tmp_path, build_rated_model(), **settings) as api:
        simulate_three_raters(api, 900, seed=1)
        for seed in (2, 3):  # in the second iteration, the drift continues after an acknowledgement
            simulate_three_raters(api, 150, seed, cy_shift=-1.5)
            assert get_alarms_by_kind(api)["bias"]["detail"].endswith(expected_suffix)
            assert get_findings_by_rater(api) == {"ann": "in_line", "bob": "in_line", "cy": "harsh"}
            quality = get_quality(api)
            assert quality["diagnoses"]["bias"]["raters"] == ["cy"]
            assert quality["recent"]["reads"] == pytest.approx(150, abs=30)
            assert quality["recent"]["smd"] > 0.25 > quality["agreement"]["smd"]["value"]
            acknowledge_alarms(api)
            assert api.get_metric("corater_drift_state", state="rechecking") == 1
        assert "nothing shows yet that the drift has stopped" in PageClient(api).get_page("/").text
        simulate_three_raters(api, 90, seed=4)
        assert get_quality(api)["state"] == "rechecking"
        assert {"kind": "bias", "seen": 90, "needed": 100} in get_quality(api)["rechecks"]
        simulate_three_raters(api, 150, seed=5)
        assert get_quality(api)["state"] == "healthy"
        assert set(get_findings_by_rater(api).values()) == {"in_line"}


def test_an_alarm_stored_by_release_0_1_0_gets_a_diagnosis_and_survives_an_erasure(audited_api):
    api = audited_api
    simulate_three_raters(api, 150, seed=2, cy_shift=-1.5)
    with api.coordinator.database.write() as tx:
        state = json.loads(tx.connection.execute(tables.monitors.select()).one().state)
        newer_fields = {"rises", "rechecking", "judged_from", "calm_until"}
        assert newer_fields <= state.keys()
        old_state = {name: value for name, value in state.items() if name not in newer_fields}
        tx.connection.execute(tables.monitors.update().values(state=json.dumps(old_state)))
        tx.connection.execute(
            tables.alarms.update().values(finding="It moved.", detail="It moved.")
        )
    essay_ids = simulate_three_raters(api, 12, seed=3, cy_shift=-1.5)
    api.request_json("DELETE", f"/v1/essays/{essay_ids[0]}")
    expected_detail = "It moved. One reader moved, and the others did not: 'cy'."
    assert get_alarms_by_kind(api)["bias"]["detail"] == expected_detail
