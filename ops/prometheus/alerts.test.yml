# promtool test rules ops/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: bias drift fires until it is acknowledged
    interval: 1m
    input_series:
      - series: 'corater_drift_alarm{prompt="cars", kind="bias"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterBiasDrift, exp_alerts: []}
      - eval_time: 1m
        alertname: CoraterBiasDrift
        exp_alerts:
          - exp_labels: {prompt: cars, kind: bias, severity: critical}
            exp_annotations:
              summary: The engine scores cars higher or lower than its readers do.
              runbook: docs/deployment.md#coraterbiasdrift
      - {eval_time: 2m, alertname: CoraterBiasDrift, exp_alerts: []}

  - name: a drift alert outlasts an outage and a change of leader, and ends when acknowledged there
    interval: 1m
    input_series:
      - series: 'corater_drift_alarm{instance="first", prompt="cars", kind="bias"}'
        values: 1 stale 1 stale
      - series: 'corater_drift_alarm{instance="second", prompt="cars", kind="bias"}'
        values: _x30 1 0
    alert_rule_test:
      - eval_time: 1m
        alertname: CoraterBiasDrift
        exp_alerts: &bias
          - exp_labels: {prompt: cars, kind: bias, severity: critical}
            exp_annotations:
              summary: The engine scores cars higher or lower than its readers do.
              runbook: docs/deployment.md#coraterbiasdrift
      - {eval_time: 29m, alertname: CoraterBiasDrift, exp_alerts: *bias}
      - {eval_time: 30m, alertname: CoraterBiasDrift, exp_alerts: *bias}
      - {eval_time: 31m, alertname: CoraterBiasDrift, exp_alerts: []}

  - name: agreement drift fires until it is acknowledged
    interval: 1m
    input_series:
      - series: 'corater_drift_alarm{prompt="cars", kind="agreement"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterAgreementDrift, exp_alerts: []}
      - eval_time: 1m
        alertname: CoraterAgreementDrift
        exp_alerts:
          - exp_labels: {prompt: cars, kind: agreement, severity: critical}
            exp_annotations:
              summary: The engine agrees less with the readers of cars.
              runbook: docs/deployment.md#corateragreementdrift
      - {eval_time: 2m, alertname: CoraterAgreementDrift, exp_alerts: []}

  - name: subgroup drift fires until it is acknowledged
    interval: 1m
    input_series:
      - series: 'corater_drift_alarm{prompt="cars", kind="subgroup"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterSubgroupDrift, exp_alerts: []}
      - eval_time: 1m
        alertname: CoraterSubgroupDrift
        exp_alerts:
          - exp_labels: {prompt: cars, kind: subgroup, severity: critical}
            exp_annotations:
              summary: The engine treats one group differently on cars.
              runbook: docs/deployment.md#coratersubgroupdrift
      - {eval_time: 2m, alertname: CoraterSubgroupDrift, exp_alerts: []}

  - name: population drift fires until it is acknowledged
    interval: 1m
    input_series:
      - series: 'corater_drift_alarm{prompt="cars", kind="population"}'
        values: 0 1 0
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterPopulationDrift, exp_alerts: []}
      - eval_time: 1m
        alertname: CoraterPopulationDrift
        exp_alerts:
          - exp_labels: {prompt: cars, kind: population, severity: warning}
            exp_annotations:
              summary: The essays on cars are unlike those that its model learned from.
              runbook: docs/deployment.md#coraterpopulationdrift
      - {eval_time: 2m, alertname: CoraterPopulationDrift, exp_alerts: []}

  - name: a held model fires until it is forced
    interval: 1m
    input_series:
      - series: 'corater_model_held{prompt="cars", model_version="1"}'
        values: 1 0 0 0
    alert_rule_test:
      - eval_time: 0m
        alertname: CoraterModelHeld
        exp_alerts:
          - exp_labels: {prompt: cars, severity: critical}
            exp_annotations:
              summary: The model for cars fails acceptance, so it releases no score.
              runbook: docs/deployment.md#coratermodelheld
      - {eval_time: 3m, alertname: CoraterModelHeld, exp_alerts: []}

  - name: a busy prompt without audit reads fires, and one that is read, idle or new does not
    interval: 1m
    input_series:
      - series: 'corater_judged_total{prompt="never"}'
        values: 100+1x59 stale 161+1x69  # one failed scrape does not restart the two hours
      - series: 'corater_judged_total{prompt="lapsed"}'
        values: 100+1x130
      - series: 'corater_agreement_last_read_age_seconds{prompt="lapsed"}'
        values: 90000+60x130
      - series: 'corater_judged_total{prompt="read"}'
        values: 100+1x130
      - series: 'corater_agreement_last_read_age_seconds{prompt="read"}'
        values: 0+60x130
      - series: 'corater_judged_total{prompt="idle"}'
        values: 5000x130
      - series: 'corater_judged_total{prompt="new"}'
        values: 0+0.5x130
    alert_rule_test:
      - {eval_time: 1h, alertname: CoraterNoAuditReads, exp_alerts: []}
      - eval_time: 125m
        alertname: CoraterNoAuditReads
        exp_alerts:
          - exp_labels: {prompt: never, severity: warning}
            exp_annotations:
              summary: never is being scored, but has had no audit read for a day.
              runbook: docs/deployment.md#coraternoauditreads
          - exp_labels: {prompt: lapsed, severity: warning}
            exp_annotations:
              summary: lapsed is being scored, but has had no audit read for a day.
              runbook: docs/deployment.md#coraternoauditreads

  - name: an advisory that jumps from 1% to 50% fires, and one that is always 20% does not
    interval: 1m
    input_series:
      - series: 'corater_judged_total{prompt="cars", status="scored"}'
        values: 1000+10x130
      - series: 'corater_advisories_total{prompt="cars", advisory="copied"}'
        values: 10+0.1x89 19+5x40
      - series: 'corater_advisories_total{prompt="cars", advisory="blank"}'
        values: 200+2x130
    alert_rule_test:
      - {eval_time: 89m, alertname: CoraterAdvisorySpike, exp_alerts: []}
      - eval_time: 125m
        alertname: CoraterAdvisorySpike
        exp_alerts:
          - exp_labels: {prompt: cars, advisory: copied, severity: warning}
            exp_annotations:
              summary: Many more essays on cars are flagged copied.
              runbook: docs/deployment.md#corateradvisoryspike

  - name: an advisory that is always 20% does not fire after a change of leader
    interval: 1m
    input_series:
      - series: 'corater_judged_total{instance="first", prompt="cars", status="scored"}'
        values: 1000+10x89 stale
      - series: 'corater_advisories_total{instance="first", prompt="cars", advisory="blank"}'
        values: 200+2x89 stale
      - series: 'corater_judged_total{instance="second", prompt="cars", status="scored"}'
        values: _x90 1900+10x40
      - series: 'corater_advisories_total{instance="second", prompt="cars", advisory="blank"}'
        values: _x90 380+2x40
    alert_rule_test:
      - {eval_time: 125m, alertname: CoraterAdvisorySpike, exp_alerts: []}

  - name: a standby fires nothing while there is a leader, and both being down fires once
    interval: 1m
    input_series:
      - series: 'up{job="corater", instance="leader"}'
        values: 1x9 0x4
      - series: 'up{job="corater", instance="standby"}'
        values: 0x14
    alert_rule_test:
      - {eval_time: 9m, alertname: CoraterDown, exp_alerts: []}
      - eval_time: 13m
        alertname: CoraterDown
        exp_alerts:
          - exp_labels: {job: corater, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape a leading coordinator.
              runbook: docs/deployment.md#coraterdown

  - name: a coordinator that is down fires, but not for a restart
    interval: 1m
    input_series:
      - series: 'up{job="corater"}'
        values: 1 0 1 0 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: CoraterDown, exp_alerts: []}
      - eval_time: 5m
        alertname: CoraterDown
        exp_alerts:
          - exp_labels: {job: corater, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape a leading coordinator.
              runbook: docs/deployment.md#coraterdown

  - name: a ledger that takes no writes fires, but not for a restart
    interval: 1m
    input_series:
      - series: 'corater_ledger_up'
        values: 0 1 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: CoraterLedgerDown, exp_alerts: []}
      - eval_time: 3m
        alertname: CoraterLedgerDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The ledger takes no writes, so no essay is accepted or scored.
              runbook: docs/deployment.md#coraterledgerdown

  - name: a rewind fires for a day, even if another coordinator reports it hours later
    interval: 1h
    input_series:
      - series: 'corater_ledger_rewinds_total{instance="first"}'
        values: 1 1 stale
      - series: 'corater_ledger_rewinds_total{instance="second"}'
        values: _x4 2x24
    alert_rule_test:
      - {eval_time: 3h, alertname: CoraterLedgerRewound, exp_alerts: []}
      - eval_time: 4h
        alertname: CoraterLedgerRewound
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The ledger went back to an earlier state, and may have lost essays.
              runbook: docs/deployment.md#coraterledgerrewound
      - {eval_time: 26h, alertname: CoraterLedgerRewound, exp_alerts: []}

  - name: workers of another release fire once an upgrade has had time to finish
    interval: 1m
    input_series:
      - series: 'corater_other_release_workers{release="0.1.0"}'
        values: 2x12
    alert_rule_test:
      - {eval_time: 5m, alertname: CoraterWorkersOfAnotherRelease, exp_alerts: []}
      - eval_time: 11m
        alertname: CoraterWorkersOfAnotherRelease
        exp_alerts:
          - exp_labels: {release: 0.1.0, severity: warning}
            exp_annotations:
              summary: Workers of release 0.1.0 are running, and take no work.
              runbook: docs/deployment.md#coraterworkersofanotherrelease

  - name: lost queues fire once, and not for every stage
    interval: 1m
    input_series:
      - series: 'corater_transport_up'
        values: 1 0 0 0
      - series: 'corater_stage_workers{stage="parse"}'
        values: 1 0 0 0
    alert_rule_test:
      - {eval_time: 1m, alertname: CoraterQueuesUnreachable, exp_alerts: []}
      - eval_time: 3m
        alertname: CoraterQueuesUnreachable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The coordinator cannot reach or write to Redis.
              runbook: docs/deployment.md#coraterqueuesunreachable
      - {eval_time: 3m, alertname: CoraterStageStalled, exp_alerts: []}

  - name: a stage that is absent or stuck fires, and one that is busy or idle does not
    interval: 1m
    input_series:
      - series: 'corater_transport_up'
        values: 1x6
      - series: 'corater_stage_workers{stage="parse"}'
        values: 0x6
      - series: 'corater_stage_depth{stage="content"}'
        values: 2x6
      - series: 'corater_stage_essays_total{stage="content"}'
        values: 50x6
      - series: 'corater_stage_depth{stage="concept"}'
        values: 2x6
      - series: 'corater_stage_essays_total{stage="concept"}'
        values: 0+50x6
      - series: 'corater_stage_depth{stage="regression"}'
        values: 0x6
      - series: 'corater_stage_essays_total{stage="regression"}'
        values: 50x6
    alert_rule_test:
      - {eval_time: 1m, alertname: CoraterStageStalled, exp_alerts: []}
      - eval_time: 5m
        alertname: CoraterStageStalled
        exp_alerts:
          - exp_labels: {stage: parse, severity: critical}
            exp_annotations:
              summary: The parse stage has no worker, or makes no progress.
              runbook: docs/deployment.md#coraterstagestalled
          - exp_labels: {stage: content, severity: critical}
            exp_annotations:
              summary: The content stage has no worker, or makes no progress.
              runbook: docs/deployment.md#coraterstagestalled

  - name: an ageing backlog fires
    interval: 1m
    input_series:
      - series: 'corater_backlog_age_seconds'
        values: 0+60x25
    alert_rule_test:
      - {eval_time: 15m, alertname: CoraterBacklogAgeing, exp_alerts: []}
      - eval_time: 22m
        alertname: CoraterBacklogAgeing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: An essay has waited over 15 minutes for its score.
              runbook: docs/deployment.md#coraterbacklogageing

  - name: a failed essay fires until it is retried or read
    interval: 1m
    input_series:
      - series: 'corater_essays{prompt="cars", status="failed"}'
        values: 0 1 stale 1 0 0 0
      - series: 'corater_essays{prompt="cars", status="scored"}'
        values: 9 9 10
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterEssaysFailed, exp_alerts: []}
      - eval_time: 2m
        alertname: CoraterEssaysFailed
        exp_alerts:
          - exp_labels: {prompt: cars, status: failed, severity: warning}
            exp_annotations:
              summary: Essays on cars could not be scored.
              runbook: docs/deployment.md#corateressaysfailed
      - {eval_time: 6m, alertname: CoraterEssaysFailed, exp_alerts: []}

  - name: a welfare referral fires at once and until it is resolved, and a similar one never
    interval: 1m
    input_series:
      - series: 'corater_referral_age_seconds{kind="welfare"}'
        values: 0 30 90 0 0 0 0 0
      - series: 'corater_referral_age_seconds{kind="similar"}'
        values: 9000+60x7
    alert_rule_test:
      - {eval_time: 0m, alertname: CoraterWelfareReferralOpen, exp_alerts: []}
      - eval_time: 1m
        alertname: CoraterWelfareReferralOpen
        exp_alerts:
          - exp_labels: {kind: welfare, severity: critical}
            exp_annotations:
              summary: A welfare referral has waited 30s for a person.
              runbook: docs/deployment.md#coraterwelfarereferralopen
      - {eval_time: 7m, alertname: CoraterWelfareReferralOpen, exp_alerts: []}

  - name: a webhook that fails for a moment does not fire, and one that goes on failing does
    interval: 1m
    input_series:
      - series: corater_webhooks_failing
        values: 1 1 0 1x12
    alert_rule_test:
      - {eval_time: 12m, alertname: CoraterWebhookFailing, exp_alerts: []}
      - eval_time: 14m
        alertname: CoraterWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A webhook's receiver has not taken its events for 10 minutes.
              runbook: docs/deployment.md#coraterwebhookfailing
