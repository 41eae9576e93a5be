"""The drift tests of one prompt and model version, and the state that is stored for them."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from corater.drift.causes import Diagnosis
from corater.drift.cusum import DriftKind
from corater.drift.population import PopulationState, PopulationTests
from corater.drift.ratings import RatingDriftTests
from corater.drift.reference import DriftReference
from corater.schema.record import Record
from corater.schema.scale import Scale
from corater_services.coordinator.ratings.audit_sample import AuditSample
from corater_services.schemas.monitoring import DriftPoint, Recheck

DIAGNOSED_KINDS = (DriftKind.BIAS, DriftKind.AGREEMENT)
"""The kinds of alarm that a single rater can cause, and whose cause is therefore diagnosed."""
_RECHECK_LENGTHS = frozendict(
    {
        DriftKind.BIAS: 100,
        DriftKind.AGREEMENT: 200,
        DriftKind.SUBGROUP: 300,
        DriftKind.POPULATION: 600,
    }
)
"""About how many observations (audit ratings; essays for `population`) each test needs to detect a
shift. A recheck lasts at least this long."""
_MAX_RECHECK_EVIDENCE = 0.25
"""A recheck passes only with less evidence than this fraction of the alarm's limit."""


class DriftTests(NamedTuple):
    """The tests of one prompt and model version, which depend only on the model's baseline."""

    reference: DriftReference
    population_tests: PopulationTests
    rating_tests: RatingDriftTests
    scale: Scale

    @property
    def readers_summed(self) -> int:
        """How many raters' scores the model's scale adds up."""
        return self.scale.readers_summed


class EvidenceRise(Record):
    """The rise in evidence behind an open alarm."""

    onset: int
    """The position of the last audit rating before the rise."""
    diagnosis: Diagnosis


class MonitorState(BaseModel):
    """A drift monitor's progress. It is stored as JSON by alias, so a new field needs a default."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    population: PopulationState = PopulationState()
    point: DriftPoint = DriftPoint()
    """The current values on the drift chart."""
    scored_at: float | None = None
    rated_at: float | None = Field(default=None, alias="read_at")
    sample: AuditSample = Field(default_factory=AuditSample)
    restart_positions: dict[DriftKind, int] = Field(default_factory=dict, alias="restarts")
    """The audit position at which each kind's last alarm was acknowledged."""
    rises: dict[DriftKind, EvidenceRise] = Field(default_factory=dict)
    recheck_starts: dict[DriftKind, int] = Field(default_factory=dict, alias="rechecking")
    """For each test that has yet to pass its recheck, its observation count when it restarted."""
    rater_restart_position: int | None = Field(default=None, alias="judged_from")
    """The audit position when an alarm of `DIAGNOSED_KINDS` was last acknowledged. Raters are
    compared on later ratings."""
    baseline_end_position: int | None = Field(default=None, alias="calm_until")
    """The first onset in a series of alarms with no passed recheck between them. A diagnosis uses
    only ratings up to this position as its baseline, so a continuing drift is excluded."""
    statistics_version: int = Field(default=0, alias="edition")
    """Increases whenever the audit's statistics change, which invalidates their cache."""

    def count_observations(self, kind: DriftKind) -> int:
        """Return how many essays, or audit ratings, the test of `kind` has received."""
        return (
            self.population.essay_count
            if kind is DriftKind.POPULATION
            else self.sample.rating_count
        )

    def list_rechecks(self) -> list[Recheck]:
        """Return the progress of each test that has yet to pass its recheck."""
        return [
            Recheck(
                kind=kind,
                seen=self.count_observations(kind) - start_count,
                needed=_RECHECK_LENGTHS[kind],
            )
            for kind, start_count in self.recheck_starts.items()
        ]

    def end_passed_rechecks(self) -> None:
        """End each recheck with enough observations and evidence below `_MAX_RECHECK_EVIDENCE`.

        `baseline_end_position` is cleared once no diagnosed kind has a rise or a recheck.
        """
        for recheck in self.list_rechecks():
            evidence = self.point.evidence[recheck.kind]
            if recheck.seen >= recheck.needed and evidence < _MAX_RECHECK_EVIDENCE:
                del self.recheck_starts[recheck.kind]
        if not any(kind in self.rises or kind in self.recheck_starts for kind in DIAGNOSED_KINDS):
            self.baseline_end_position = None

    def update_point(self, now: float, evidence: dict[DriftKind, float], **fields: object) -> None:
        """Set the timestamp of `point` to `now`, merge in `evidence`, and set other `fields`."""
        update = {"timestamp": now, "evidence": self.point.evidence | evidence, **fields}
        self.point = self.point.model_copy(update=update)
