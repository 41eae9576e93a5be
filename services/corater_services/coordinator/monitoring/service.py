"""The operations on agreement, drift and alarms that routes and pages call for an API key."""

from collections import defaultdict

from corater.agreement.intervals import Estimate
from corater.drift.raters import RaterSeverity
from corater.drift.severity import UNFLAGGED_FINDINGS
from corater_services.coordinator.db import audit_log
from corater_services.coordinator.db.database import Database
from corater_services.coordinator.essays import counters
from corater_services.coordinator.models.service import ModelRegistry
from corater_services.coordinator.monitoring import alarm_repository, drift_points, monitor_states
from corater_services.coordinator.monitoring.agreement import (
    AuditStatistics,
    compute_audit_statistics,
    derive_drift_status,
)
from corater_services.coordinator.monitoring.monitors import DriftMonitors
from corater_services.coordinator.monitoring.rater_service import RaterService
from corater_services.coordinator.monitoring.state import MonitorState
from corater_services.coordinator.ratings.audit_sample import SampleKey
from corater_services.schemas.auth import ApiKey
from corater_services.schemas.errors import NotFoundError
from corater_services.schemas.monitoring import Alarm, DriftHistory, QualityReport
from corater_services.schemas.raters import RaterStatistics
from corater_services.schemas.ratings import normalize_rater_name


class MonitoringService:
    """Reports the quality of the `models` in `database`, and acknowledges their alarms.

    Methods that take an API key apply its prompt limits. The caller checks roles.
    """

    def __init__(self, database: Database, models: ModelRegistry) -> None:
        self._database, self._models = database, models
        self.monitors = DriftMonitors(models.get_manifest)
        self.raters = RaterService(database, models)
        self._statistics_cache: dict[SampleKey, tuple[int, AuditStatistics]] = {}
        """Each sample's statistics, with the `MonitorState.statistics_version` they match."""

    def clear_cache(self) -> None:
        """Clear cached statistics. Call on becoming leader, as the ledger may have changed."""
        self._statistics_cache = {}

    def get_quality_report(
        self, api_key: ApiKey, prompt: str, version: str | None = None
    ) -> QualityReport:
        """Report a model's agreement and drift on a prompt.

        Args:
            api_key: Must have access to the prompt.
            prompt: The prompt's name.
            version: The model version, by default the active version.
        """
        key = SampleKey(prompt, self._models.resolve_version(api_key, prompt, version))
        with self._database.read() as connection:
            open_alarms = alarm_repository.list_open_alarms(connection, *key)
        return self._build_quality(key, open_alarms, self._group_raters()[prompt])

    def list_quality_reports(self) -> list[QualityReport]:
        """Report the quality of every model in use, and of any other that has an open alarm."""
        with self._database.read() as connection:
            open_alarms = alarm_repository.list_open_alarms(connection)
        alarms_by_key: dict[SampleKey, list[Alarm]] = {
            SampleKey(prompt, version): []
            for prompt, versions in self._models.get_versions_in_use().items()
            for version in versions
        }
        for alarm in open_alarms:
            alarms_by_key.setdefault(SampleKey(alarm.prompt, alarm.model_version), []).append(alarm)
        raters = self._group_raters()
        return [
            self._build_quality(key, alarms, raters[key.prompt])
            for key, alarms in alarms_by_key.items()
        ]

    def list_raters(
        self, api_key: ApiKey, prompt: str | None = None, *, allow_stale: bool = False
    ) -> list[RaterStatistics]:
        """List the raters' statistics. A rater whose recent audit ratings stand out is flagged too.

        Args:
            api_key: Restricts the prompts.
            prompt: Restricts the list to one prompt.
            allow_stale: As for `RaterService.get_statistics`.
        """
        if prompt is not None:
            self._models.resolve_version(api_key, prompt)  # raises if it is unknown or forbidden
        rows = [
            row
            for row in self.raters.get_statistics(allow_stale=allow_stale)
            if api_key.can_access_prompt(row.prompt) and prompt in (None, row.prompt)
        ]
        versions = self._models.get_versions_in_use()
        audit_findings = {
            (name, normalize_rater_name(severity.rater)): severity
            for name in {row.prompt for row in rows} & versions.keys()
            for severity in self._load_statistics(SampleKey(name, versions[name][0]))[1].raters
            if severity.finding not in UNFLAGGED_FINDINGS
        }
        for index, row in enumerate(rows):
            severity = audit_findings.get((row.prompt, normalize_rater_name(row.rater)))
            if severity and not row.is_flagged:
                update = {"finding": severity.finding, "recent_severity": severity.against_others}
                rows[index] = row.model_copy(update=update)
        return rows

    def get_drift_history(
        self,
        api_key: ApiKey,
        prompt: str,
        version: str | None = None,
        before: int | None = None,
        limit: int = 500,
    ) -> DriftHistory:
        """Return a page of a model's drift chart, with the prompt's alarms.

        Args:
            api_key: Must have access to the prompt.
            prompt: The prompt's name.
            version: The model version, by default the active version.
            before: The cursor from the previous page. If None, the latest points are returned.
            limit: The maximum number of stored points.
        """
        key = SampleKey(prompt, self._models.resolve_version(api_key, prompt, version))
        with self._database.read() as connection:
            points, next_cursor = drift_points.fetch_page(connection, key, before, limit)
            state = monitor_states.load_state(connection, key)
            alarms = alarm_repository.list_prompt_alarms(connection, prompt)
        if state and before is None and points[-1:] != [state.point]:
            points.append(state.point)
        return DriftHistory(
            prompt=prompt,
            model_version=key.model_version,
            points=points,
            before=next_cursor,
            alarms=alarms,
        )

    def list_open_alarms(self, api_key: ApiKey) -> list[Alarm]:
        """List the open alarms of the prompts that `api_key` may access, newest first."""
        with self._database.read() as connection:
            open_alarms = alarm_repository.list_open_alarms(connection)
        return [alarm for alarm in open_alarms if api_key.can_access_prompt(alarm.prompt)]

    def acknowledge_alarm(self, api_key: ApiKey, alarm_id: int, note: str | None = None) -> Alarm:
        """Close an alarm and restart its test. An alarm that is closed is returned unchanged.

        Args:
            api_key: Must have access to the alarm's prompt. It is named in the audit log.
            alarm_id: The alarm's id.
            note: An explanation, stored with the alarm.
        """
        with self._database.write() as tx:
            alarm = alarm_repository.find_alarm(tx.connection, alarm_id)
            if alarm is None or not api_key.can_access_prompt(alarm.prompt):
                raise NotFoundError(
                    f"There is no alarm {alarm_id}. GET /v1/alarms lists the open ones."
                )
            if alarm.acknowledged_at is not None:
                return alarm
            self.monitors.restart_test(tx, SampleKey(alarm.prompt, alarm.model_version), alarm.kind)
            detail = {"alarm": alarm_id, "kind": alarm.kind, "note": note}
            audit_log.record_action(
                tx, api_key.actor, "alarm.acknowledged", alarm.prompt, None, **detail
            )
            return alarm_repository.acknowledge_alarm(tx, alarm, api_key.actor, note)

    def _load_statistics(self, key: SampleKey) -> tuple[MonitorState, AuditStatistics]:
        scale = self._models.get_model_info(key.model_version).scale
        with self._database.read() as connection:
            state = monitor_states.load_state(connection, key) or MonitorState()
            cached_version, statistics = self._statistics_cache.get(key, (None, None))
            if statistics is None or cached_version != state.statistics_version:
                reference = self.monitors.get_tests(key).reference
                statistics = compute_audit_statistics(connection, key, state, scale, reference)
                self._statistics_cache[key] = state.statistics_version, statistics
        return state, statistics

    def _group_raters(self) -> defaultdict[str, list[RaterStatistics]]:
        raters_by_prompt = defaultdict(list)
        for row in self.raters.get_statistics(allow_stale=True):
            raters_by_prompt[row.prompt].append(row)
        return raters_by_prompt

    def _complete_severities(
        self, key: SampleKey, audit_severities: list[RaterSeverity], raters: list[RaterStatistics]
    ) -> list[RaterSeverity]:
        """Use all of a rater's comparable ratings, if too few of them are audit ratings."""
        severities = {
            normalize_rater_name(severity.rater): severity for severity in audit_severities
        }
        replacements = {}
        for row in raters:
            if row.finding == "too_few_reads":
                continue
            severity = severities.get(rater_id := normalize_rater_name(row.rater))
            if severity and (
                severity.finding != "too_few_reads" or severity.reads >= row.compared_reads
            ):
                continue
            tests = self.monitors.get_tests(key)
            factor = tests.readers_summed / (float(tests.reference.scores.human.std()) or 1)
            estimate = {
                name: value and value * factor for name, value in vars(row.severity).items()
            }
            replacements[rater_id] = RaterSeverity(
                rater=row.rater,
                reads=row.compared_reads,
                judged_reads=row.compared_reads,
                against_engine=severity.against_engine if severity else Estimate(),
                against_others=Estimate(**estimate),
                finding=row.finding,
            )
        kept_severities = [
            severity
            for severity in audit_severities
            if normalize_rater_name(severity.rater) not in replacements
        ]
        return sorted([*kept_severities, *replacements.values()], key=lambda row: row.rater)

    def _build_quality(
        self, key: SampleKey, open_alarms: list[Alarm], raters: list[RaterStatistics]
    ) -> QualityReport:
        scale = self._models.get_model_info(key.model_version).scale
        state, statistics = self._load_statistics(key)
        with self._database.read() as connection:
            score_count = counters.count_machine_scores(connection, *key)
        alarm_kinds = {alarm.kind for alarm in open_alarms}
        return QualityReport(
            prompt=key.prompt,
            model_version=key.model_version,
            state=derive_drift_status(state, has_open_alarm=bool(open_alarms)),
            essays=state.point.essays,
            scores=score_count,
            drawn=state.sample.drawn_count,
            reads=statistics.agreement.n,
            last_read_at=state.rated_at,
            scale=scale,
            baseline=statistics.baseline,
            agreement=statistics.agreement,
            confusion=statistics.confusion,
            groups=statistics.groups,
            recent=statistics.recent,
            raters=self._complete_severities(key, statistics.raters, raters),
            evidence=state.point.evidence,
            alarms=open_alarms,
            diagnoses={kind: rise.diagnosis for kind, rise in state.rises.items()},
            rechecks=[
                recheck for recheck in state.list_rechecks() if recheck.kind not in alarm_kinds
            ],
        )
