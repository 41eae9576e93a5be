groups:
  # The coordinator's sequential tests decide that there is drift, so those alerts wait no longer.
  - name: scoring quality
    rules:
      # Only an acknowledgement ends an alarm, so the last known value stands while no coordinator
      # reports one. These rules drop `instance`, so that an alert outlasts a change of leader.
      - record: corater:drift_alarm
        expr: |
          max without (instance) (corater_drift_alarm)
          or corater:drift_alarm unless on () corater_drift_alarm

      - record: corater:advisories:1h
        expr: sum without (instance) (increase(corater_advisories_total[1h]))

      - record: corater:advisory_share:1h
        expr: |
          corater:advisories:1h / ignoring (advisory) group_left
          sum without (instance, status) (increase(corater_judged_total[1h]))

      - record: corater:advisory_share:ever
        expr: |
          sum without (instance) (last_over_time(corater_advisories_total[10m]))
          / ignoring (advisory) group_left
          sum without (instance, status) (last_over_time(corater_judged_total[10m]))

      - alert: CoraterBiasDrift
        expr: corater:drift_alarm{kind="bias"} == 1
        labels: {severity: critical}
        annotations:
          summary: The engine scores {{ $labels.prompt }} higher or lower than its readers do.
          runbook: docs/deployment.md#coraterbiasdrift

      - alert: CoraterAgreementDrift
        expr: corater:drift_alarm{kind="agreement"} == 1
        labels: {severity: critical}
        annotations:
          summary: The engine agrees less with the readers of {{ $labels.prompt }}.
          runbook: docs/deployment.md#corateragreementdrift

      - alert: CoraterSubgroupDrift
        expr: corater:drift_alarm{kind="subgroup"} == 1
        labels: {severity: critical}
        annotations:
          summary: The engine treats one group differently on {{ $labels.prompt }}.
          runbook: docs/deployment.md#coratersubgroupdrift

      - alert: CoraterPopulationDrift
        expr: corater:drift_alarm{kind="population"} == 1
        labels: {severity: warning}
        annotations:
          summary: The essays on {{ $labels.prompt }} are unlike those that its model learned from.
          runbook: docs/deployment.md#coraterpopulationdrift

      - alert: CoraterModelHeld
        expr: max without (instance, model_version) (corater_model_held) == 1
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The model for {{ $labels.prompt }} fails acceptance, so it releases no score.
          runbook: docs/deployment.md#coratermodelheld

      - alert: CoraterNoAuditReads
        expr: |
          max by (prompt) (sum without (status) (last_over_time(corater_judged_total[10m]))) >= 100
          and sum by (prompt) (increase(corater_judged_total[1d])) > 0
          unless min by (prompt) (last_over_time(corater_agreement_last_read_age_seconds[10m]))
            < 24 * 3600
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.prompt }} is being scored, but has had no audit read for a day."
          runbook: docs/deployment.md#coraternoauditreads

      - alert: CoraterAdvisorySpike
        expr: |
          corater:advisory_share:1h > 0.1
          and corater:advisories:1h >= 20
          unless corater:advisory_share:1h <= 3 * corater:advisory_share:ever offset 1h
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many more essays on {{ $labels.prompt }} are flagged {{ $labels.advisory }}.
          runbook: docs/deployment.md#corateradvisoryspike

  # `keep_firing_for` carries an alert over a failed scrape or a restart.
  - name: pipeline health
    rules:
      # A standby refuses the scrape, so one target that answers is enough.
      - alert: CoraterDown
        expr: max without (instance) (up{job="corater"}) == 0 or absent(up{job="corater"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape a leading coordinator.
          runbook: docs/deployment.md#coraterdown

      - alert: CoraterLedgerDown
        expr: corater_ledger_up == 0
        for: 1m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The ledger takes no writes, so no essay is accepted or scored.
          runbook: docs/deployment.md#coraterledgerdown

      # The count is kept in the ledger, so it is compared across coordinators and a long outage.
      - alert: CoraterLedgerRewound
        expr: |
          max without (instance) (max_over_time(corater_ledger_rewinds_total[1d]))
          > min without (instance) (min_over_time(corater_ledger_rewinds_total[1d]))
        labels: {severity: critical}
        annotations:
          summary: The ledger went back to an earlier state, and may have lost essays.
          runbook: docs/deployment.md#coraterledgerrewound

      - alert: CoraterQueuesUnreachable
        expr: corater_transport_up == 0
        for: 2m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The coordinator cannot reach or write to Redis.
          runbook: docs/deployment.md#coraterqueuesunreachable

      - alert: CoraterStageStalled
        expr: |
          corater_stage_workers == 0 and on (instance) corater_transport_up == 1
          or corater_stage_depth > 0 and increase(corater_stage_essays_total[2m]) == 0
        for: 2m
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.stage }} stage has no worker, or makes no progress.
          runbook: docs/deployment.md#coraterstagestalled

      - alert: CoraterWorkersOfAnotherRelease
        expr: corater_other_release_workers > 0
        for: 10m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: Workers of release {{ $labels.release }} are running, and take no work.
          runbook: docs/deployment.md#coraterworkersofanotherrelease

      - alert: CoraterBacklogAgeing
        expr: corater_backlog_age_seconds > 15 * 60
        for: 5m
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: An essay has waited over 15 minutes for its score.
          runbook: docs/deployment.md#coraterbacklogageing

      - alert: CoraterWelfareReferralOpen
        expr: corater_referral_age_seconds{kind="welfare"} > 0
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: A welfare referral has waited {{ $value | humanizeDuration }} for a person.
          runbook: docs/deployment.md#coraterwelfarereferralopen

      - alert: CoraterWebhookFailing
        expr: corater_webhooks_failing > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A webhook's receiver has not taken its events for 10 minutes.
          runbook: docs/deployment.md#coraterwebhookfailing

      - alert: CoraterEssaysFailed
        expr: corater_essays{status="failed"} > 0
        keep_firing_for: 2m
        labels: {severity: warning}
        annotations:
          summary: Essays on {{ $labels.prompt }} could not be scored.
          runbook: docs/deployment.md#corateressaysfailed
