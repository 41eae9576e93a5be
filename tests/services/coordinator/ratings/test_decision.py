"""Deciding a final score. Expected values are calculated by hand from the manual's rules.

The sources are "Policies" in docs/drift.md, and "Condition codes", "Appeals and overrides" and
"Closing" in docs/sittings.md.
"""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corater.schema.outcome import ConditionCode, DecidedBy, Status
from corater.schema.scale import Scale
from corater_services.coordinator.ratings.decision import (
    DecisionHistory,
    DecisionRules,
    EngineResult,
    LockedResult,
    PreviousResult,
    ScaledRating,
    decide_final_score,
)
from corater_services.coordinator.ratings.score_combination import ScoreOrCode
from corater_services.schemas.ratings import PolicyKind

BLANK, OFF_TOPIC, COPIED = ConditionCode.BLANK, ConditionCode.OFF_TOPIC, ConditionCode.COPIED

SCORED = EngineResult(Status.SCORED, 4, {"style": 4})
HELD = EngineResult(Status.NEEDS_REVIEW, 4, {"style": 4}, "It is unusual.")
PROPOSED_OFF_TOPIC = replace(HELD, proposed_code=OFF_TOPIC)
PROPOSED_BLANK = EngineResult(Status.UNSCORABLE, proposed_code=BLANK)
UNSCORABLE = EngineResult(Status.UNSCORABLE)
FAILED = EngineResult(Status.FAILED)

ENGINE = DecisionRules(Scale(min=1, max=6))
SECOND_READER = replace(ENGINE, policy=PolicyKind.SECOND_READER)
CODE_SCORES = replace(ENGINE, code_scores={BLANK: 0, OFF_TOPIC: 1})
AUTOMATIC = replace(CODE_SCORES, automatic_codes=[OFF_TOPIC])
CLOSED = replace(ENGINE, is_sitting_closed=True)


def make_ratings(*values, **options):
    return [
        ScaledRating(
            ScoreOrCode(None, value) if isinstance(value, ConditionCode) else ScoreOrCode(value),
            **options,
        )
        for value in values
    ]


def make_history(final_score, decided_by, *, code=None, rating_count=0, is_appealed=False):
    """Return a history with a locked result."""
    locked_result = LockedResult(
        final_score=final_score,
        condition_code=code,
        final_traits={},
        decided_by=decided_by,
        reason="It was locked.",
        rating_count=rating_count,
        is_appealed=is_appealed,
    )
    return DecisionHistory(locked_result=locked_result)


def summarize(decision):
    """Return (status, final score, code, decided by, waits for)."""
    return (
        decision.status,
        decision.final_score,
        decision.condition_code,
        decision.decided_by,
        decision.waits_for,
    )


@pytest.mark.parametrize(
    ("rules", "engine_result", "values", "expected"),
    [
        # The machine score is final; a rating does not change it.
        (ENGINE, SCORED, [], ("scored", 4, None, "engine", None)),
        (ENGINE, SCORED, [1], ("scored", 4, None, "engine", None)),
        # Held, unscorable or failed: the first rater's score is final.
        (ENGINE, HELD, [], ("needs_review", None, None, None, "reader")),
        (ENGINE, UNSCORABLE, [], ("unscorable", None, None, None, "reader")),
        (ENGINE, FAILED, [], ("failed", None, None, None, "reader")),
        (ENGINE, HELD, [2, 6], ("scored", 2, None, "reader", None)),
        (ENGINE, FAILED, [3], ("scored", 3, None, "reader", None)),
        # One rater and the engine are averaged: (4 + 3) / 2.
        (SECOND_READER, SCORED, [], ("needs_review", None, None, None, "reader")),
        (SECOND_READER, SCORED, [3], ("scored", 3.5, None, "reader", None)),
        (SECOND_READER, SCORED, [4], ("scored", 4, None, "reader", None)),
        # They differ by more than one point. The adjudicator is near the rater: (2 + 1) / 2.
        (SECOND_READER, SCORED, [2], ("needs_review", None, None, None, "adjudicator")),
        (SECOND_READER, SCORED, [2, 1], ("scored", 1.5, None, "reader", None)),
        # An adjudicator who is near only the engine decides alone.
        (SECOND_READER, SCORED, [2, 5], ("scored", 5, None, "reader", None)),
        (replace(SECOND_READER, tolerance=2), SCORED, [2], ("scored", 3, None, "reader", None)),
        # A held essay takes two raters, and its machine score is not used: (5 + 6) / 2.
        (SECOND_READER, HELD, [5], ("needs_review", None, None, None, "second_reader")),
        (SECOND_READER, HELD, [5, 6], ("scored", 5.5, None, "reader", None)),
        # `blank` needs no rater. A settled code with no score leaves the essay unscorable.
        (ENGINE, PROPOSED_BLANK, [], ("unscorable", None, BLANK, "engine", None)),
        (SECOND_READER, PROPOSED_BLANK, [], ("unscorable", None, BLANK, "engine", None)),
        (CODE_SCORES, PROPOSED_BLANK, [], ("scored", 0, BLANK, "engine", None)),
        # Another code is only a proposal, unless the policy makes it automatic.
        (CODE_SCORES, PROPOSED_OFF_TOPIC, [], ("needs_review", None, OFF_TOPIC, None, "reader")),
        (AUTOMATIC, PROPOSED_OFF_TOPIC, [], ("scored", 1, OFF_TOPIC, "engine", None)),
        # A rater gives a score or a code, in place of the engine's.
        (AUTOMATIC, PROPOSED_OFF_TOPIC, [3], ("scored", 3, None, "reader", None)),
        (CODE_SCORES, HELD, [OFF_TOPIC], ("scored", 1, OFF_TOPIC, "reader", None)),
        (CODE_SCORES, HELD, [COPIED], ("unscorable", None, COPIED, "reader", None)),
        # A forced closing leaves an undecided essay with no score, and no retry.
        (CLOSED, HELD, [], ("needs_review", None, None, None, "reader")),
        (CLOSED, FAILED, [], ("unscorable", None, None, None, "reader")),
    ],
)
def test_the_policy_decides_an_unlocked_essay(rules, engine_result, values, expected):
    assert summarize(decide_final_score(engine_result, make_ratings(*values), rules)) == expected


@pytest.mark.parametrize(
    ("rules", "appeal_values", "expected"),
    [
        # The old result stands until the appeal's replaces it, even with a lower score.
        (ENGINE, [], ("scored", 5, None, "reader", "appeal")),
        (ENGINE, [2], ("scored", 2, None, "appeal", None)),
        (CODE_SCORES, [OFF_TOPIC], ("scored", 1, OFF_TOPIC, "appeal", None)),
        # Two raters and an adjudicator, without the engine: (3 + 2) / 2, and (6 + 5) / 2.
        (SECOND_READER, [3], ("scored", 5, None, "reader", "appeal")),
        (SECOND_READER, [3, 2], ("scored", 2.5, None, "appeal", None)),
        (SECOND_READER, [3, 6], ("scored", 5, None, "reader", "appeal")),
        (SECOND_READER, [3, 6, 5], ("scored", 5.5, None, "appeal", None)),
    ],
)
def test_an_appeal_uses_only_its_own_ratings(rules, appeal_values, expected):
    earlier_appeal, volunteered = make_ratings(5, is_for_appeal=True), make_ratings(1)
    ratings = [*earlier_appeal, *volunteered, *make_ratings(*appeal_values, is_for_appeal=True)]
    history = make_history(5, DecidedBy.READER, rating_count=1, is_appealed=True)
    decision = decide_final_score(SCORED, ratings, rules, history)
    assert summarize(decision) == expected
    assert decision.is_appeal_open == (expected[-1] == "appeal")


@pytest.mark.parametrize(
    ("engine_result", "values", "expected"),
    [
        (SCORED, [5], ("scored", 4, None, "engine", None)),
        (SCORED, [6], ("needs_review", None, None, None, "adjudicator")),
        (SCORED, [OFF_TOPIC], ("needs_review", None, None, None, "adjudicator")),
        (SCORED, [6, 5], ("scored", 5.5, None, "reader", None)),
        (SCORED, [OFF_TOPIC, OFF_TOPIC], ("unscorable", None, OFF_TOPIC, "reader", None)),
        (HELD, [2, 3], ("scored", 2, None, "reader", None)),
        (HELD, [2, 6], ("needs_review", None, None, None, "adjudicator")),
        (HELD, [2, 6, 4], ("scored", 4, None, "reader", None)),
    ],
)
def test_a_discrepant_check_of_the_first_score_is_adjudicated(engine_result, values, expected):
    ratings = make_ratings(*values, is_check=True)
    assert summarize(decide_final_score(engine_result, ratings, ENGINE)) == expected


@pytest.mark.parametrize("new_result", [HELD, replace(SCORED, machine_score=6)])
def test_an_adjudicated_audit_keeps_its_score_under_any_later_verdict(new_result):
    ratings = make_ratings(6, 5, is_check=True)
    history = decide_final_score(SCORED, ratings, ENGINE).history
    assert decide_final_score(new_result, ratings, ENGINE, history).final_score == 5.5


def test_a_raters_score_survives_a_rescore_that_the_engine_would_release():
    ratings = make_ratings(2)
    history = decide_final_score(HELD, ratings, ENGINE).history
    decision = decide_final_score(SCORED, ratings, ENGINE, history)
    assert summarize(decision) == ("scored", 2, None, "reader", None)


def test_a_rating_on_another_scale_does_not_count_and_does_not_restore_the_machine_score():
    history = decide_final_score(HELD, make_ratings(2), ENGINE).history
    decision = decide_final_score(SCORED, make_ratings(2, is_usable=False), ENGINE, history)
    assert summarize(decision) == ("needs_review", None, None, None, "reader")
    assert decision.reason == "Its reads were made on another scale."


def test_an_unusable_rating_still_prevents_an_automatic_code():
    decision = decide_final_score(PROPOSED_OFF_TOPIC, make_ratings(3, is_usable=False), AUTOMATIC)
    assert summarize(decision) == ("needs_review", None, OFF_TOPIC, None, "reader")


def test_an_adjudicator_still_counts_after_a_correction_makes_the_first_two_agree():
    history = decide_final_score(HELD, make_ratings(1, 3, 6), SECOND_READER).history
    corrected_ratings = make_ratings(3, 3, 6)
    assert decide_final_score(HELD, corrected_ratings, SECOND_READER).final_score == 3
    assert decide_final_score(HELD, corrected_ratings, SECOND_READER, history).final_score == 6


def test_an_appeals_adjudicator_still_counts_after_a_correction():
    history = make_history(5, DecidedBy.READER, is_appealed=True)
    ratings = make_ratings(1, 3, 6, is_for_appeal=True)
    history = decide_final_score(SCORED, ratings, SECOND_READER, history).history
    corrected_ratings = make_ratings(3, 3, 6, is_for_appeal=True)
    assert decide_final_score(SCORED, corrected_ratings, SECOND_READER, history).final_score == 6


def test_an_open_appeal_does_not_inherit_the_earlier_adjudication():
    history = replace(make_history(5, DecidedBy.READER, is_appealed=True), is_adjudicated=True)
    history = decide_final_score(SCORED, [], SECOND_READER, history).history
    ratings = make_ratings(3, 3, 6, is_for_appeal=True)
    assert decide_final_score(SCORED, ratings, SECOND_READER, history).final_score == 3


def test_the_engine_is_the_second_rater_once_a_rescore_releases_a_held_essay():
    ratings = make_ratings(3)
    history = decide_final_score(HELD, ratings, SECOND_READER).history
    assert decide_final_score(SCORED, ratings, SECOND_READER, history).final_score == 3.5


@pytest.mark.parametrize(
    ("is_appealed", "expected_reason"), [(False, "It was locked."), (True, "An appeal is open.")]
)
def test_a_locked_result_keeps_its_traits_and_history_and_reports_an_open_appeal(
    is_appealed, expected_reason
):
    locked_result = make_history(5, DecidedBy.READER, is_appealed=is_appealed).locked_result
    history = DecisionHistory(
        is_engine_overruled=True,
        locked_result=locked_result.model_copy(update={"final_traits": {"style": 2}}),
    )
    decision = decide_final_score(SCORED, [], ENGINE, history)
    assert (decision.final_traits, decision.history) == ({"style": 2}, history)
    assert decision.reason.startswith(expected_reason)


def test_new_code_rules_change_no_released_score():
    previous_result = PreviousResult(0, OFF_TOPIC, DecidedBy.ENGINE)
    decision = decide_final_score(
        PROPOSED_OFF_TOPIC, [], CODE_SCORES, previous_result=previous_result
    )
    assert summarize(decision) == ("scored", 0, OFF_TOPIC, "engine", None)


def test_a_different_code_does_not_inherit_the_released_score():
    previous_result = PreviousResult(0, BLANK, DecidedBy.READER)
    decision = decide_final_score(
        HELD, make_ratings(OFF_TOPIC), CODE_SCORES, previous_result=previous_result
    )
    assert decision.final_score == 1


def test_a_locked_code_receives_its_first_score_only_while_the_sitting_is_open():
    history = make_history(None, DecidedBy.OVERRIDE, code=OFF_TOPIC)
    closed_rules = replace(CODE_SCORES, is_sitting_closed=True)
    decision = decide_final_score(SCORED, [], closed_rules, history)
    assert summarize(decision) == ("unscorable", None, OFF_TOPIC, "override", None)

    decision = decide_final_score(SCORED, [], CODE_SCORES, history)
    assert summarize(decision) == ("scored", 1, OFF_TOPIC, "override", None)
    later_rules = replace(ENGINE, code_scores={OFF_TOPIC: 0})
    assert decide_final_score(SCORED, [], later_rules, decision.history).final_score == 1


def test_final_traits_are_averaged_like_the_score_and_empty_if_the_engine_decides():
    ratings = [ScaledRating(ScoreOrCode(3, traits={"style": 2}))]
    assert decide_final_score(SCORED, ratings, SECOND_READER).final_traits == {"style": 3}
    assert decide_final_score(HELD, ratings, ENGINE).final_traits == {"style": 2}
    assert decide_final_score(SCORED, ratings, ENGINE).final_traits == {}


def test_the_reason_starts_with_the_engines_reason():
    decision = decide_final_score(HELD, make_ratings(2), ENGINE)
    assert decision.reason == "It is unusual. A reader gave the score."


ENGINE_RESULTS = st.sampled_from(
    [SCORED, HELD, PROPOSED_OFF_TOPIC, PROPOSED_BLANK, UNSCORABLE, FAILED]
)
VALUES = st.sampled_from(
    [*map(ScoreOrCode, range(1, 7)), ScoreOrCode(None, OFF_TOPIC), ScoreOrCode(None, COPIED)]
)
RATINGS = st.lists(
    st.builds(ScaledRating, VALUES, st.booleans(), st.booleans(), st.booleans()), max_size=6
)
RULES = st.builds(
    replace,
    st.sampled_from([ENGINE, CODE_SCORES, AUTOMATIC]),
    policy=st.sampled_from(PolicyKind),
    tolerance=st.sampled_from([None, 0, 2]),
    is_sitting_closed=st.booleans(),
)
HISTORIES = st.builds(DecisionHistory, st.booleans(), st.booleans(), st.none()) | st.builds(
    make_history,
    st.integers(1, 6),
    st.sampled_from(DecidedBy),
    rating_count=st.integers(0, 2),
    is_appealed=st.booleans(),
)
MANY_EXAMPLES = settings(max_examples=300)


@MANY_EXAMPLES
@given(ENGINE_RESULTS, RATINGS, RULES, HISTORIES)
def test_deciding_is_idempotent(engine_result, ratings, rules, history):
    first_decision = decide_final_score(engine_result, ratings, rules, history)
    previous_result = PreviousResult(
        first_decision.final_score, first_decision.condition_code, first_decision.decided_by
    )
    second_decision = decide_final_score(
        engine_result, ratings, rules, first_decision.history, previous_result
    )
    assert second_decision == first_decision


@MANY_EXAMPLES
@given(ENGINE_RESULTS, RATINGS, RULES, HISTORIES)
def test_the_fields_of_a_decision_are_consistent(engine_result, ratings, rules, history):
    decision = decide_final_score(engine_result, ratings, rules, history)
    assert (decision.status is Status.SCORED) == (decision.final_score is not None)
    if decision.decided_by is None:
        assert decision.final_score is None and decision.waits_for
    elif decision.condition_code:
        assert decision.final_score == rules.code_scores.get(decision.condition_code)
    else:
        assert 1 <= decision.final_score <= 6


@MANY_EXAMPLES
@given(RATINGS, RULES, HISTORIES, st.integers(1, 6))
def test_a_held_machine_score_has_no_effect(ratings, rules, history, machine_score):
    other_result = replace(HELD, machine_score=machine_score, traits={})
    expected = decide_final_score(HELD, ratings, rules, history)
    assert decide_final_score(other_result, ratings, rules, history) == expected


@MANY_EXAMPLES
@given(ENGINE_RESULTS, RATINGS, RULES)
def test_an_override_survives_any_verdict_and_ratings(engine_result, ratings, rules):
    history = make_history(2, DecidedBy.OVERRIDE)
    decision = decide_final_score(engine_result, ratings, rules, history)
    assert summarize(decision) == ("scored", 2, None, "override", None)


@MANY_EXAMPLES
@given(ENGINE_RESULTS, st.lists(VALUES, min_size=1, max_size=5), VALUES, RULES)
def test_a_further_rating_does_not_change_a_decided_essay(engine_result, values, value, rules):
    ratings = list(map(ScaledRating, values))
    decision = decide_final_score(engine_result, ratings, rules)
    if decision.decided_by:
        ratings.append(ScaledRating(value))
        assert decide_final_score(engine_result, ratings, rules, decision.history) == decision
