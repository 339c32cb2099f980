# docs/runbook.md has a section for each alert.
# Every scorer reports the learner's figures, so those are joined with max, not sum.
groups:
  - name: penchant-serving
    rules:
      - alert: PenchantNothingServed
        expr: absent(penchant_model_version)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No scorer is serving a model."
          runbook: docs/runbook.md#penchantnothingserved

      - alert: PenchantProcessDown
        expr: up{job="penchant"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#penchantprocessdown

      - alert: PenchantScoringFails
        expr: |
          sum by (namespace, model) (rate(penchant_errors_total{route!~"feedback|readyz", status=~"5.."}[5m]))
            / sum by (namespace, model) (rate(penchant_requests_total{route!~"feedback|readyz"}[5m]))
            > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests for {{ $labels.model }} fail."
          runbook: docs/runbook.md#penchantscoringfails

      - alert: PenchantScoringSlow
        expr: |
          histogram_quantile(0.99, sum by (namespace, model, le) (
            rate(penchant_request_duration_seconds_bucket{route=~"predict|decide"}[5m])
          )) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest 1% of {{ $labels.model }}'s predictions take over {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#penchantscoringslow

      - alert: PenchantReplicasDisagree
        expr: |
          max by (namespace, model) (penchant_model_version)
            != min by (namespace, model) (penchant_model_version)
          or max by (namespace, model) (penchant_model_revision)
            - min by (namespace, model) (penchant_model_revision) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The scorers of {{ $labels.model }} answer from different weights."
          runbook: docs/runbook.md#penchantreplicasdisagree

      - alert: PenchantProblemReported
        expr: max by (namespace, model) (penchant_problems) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The status of {{ $labels.model }} lists a problem."
          runbook: docs/runbook.md#penchantproblemreported

  - name: penchant-log
    rules:
      - alert: PenchantLogUnavailable
        expr: max by (namespace, model) (penchant_learning_state{state="log_unavailable"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A scorer of {{ $labels.model }} cannot use Redis."
          runbook: docs/runbook.md#penchantlogunavailable

      - alert: PenchantFeedbackRefused
        expr: sum by (namespace, model) (rate(penchant_errors_total{route="feedback", status=~"5.."}[1m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Feedback for {{ $labels.model }} is being turned away."
          runbook: docs/runbook.md#penchantfeedbackrefused

      # These two compare with the highest total that any scorer had. One scorer's `increase` would
      # fire when it catches up with an old total, and miss what was lost while it restarted.
      - alert: PenchantFeedbackLost
        expr: |
          max by (namespace, model) (penchant_feedback_lost_total)
            > max by (namespace, model) (max_over_time(penchant_feedback_lost_total[1d] offset 15m))
        labels: {severity: critical}
        annotations:
          summary: "Feedback for {{ $labels.model }} was deleted before it was learned."
          runbook: docs/runbook.md#penchantfeedbacklost

      - alert: PenchantLogReset
        expr: |
          max by (namespace, model) (penchant_log_resets_total)
            > max by (namespace, model) (max_over_time(penchant_log_resets_total[1d] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "The log of {{ $labels.model }} came back older or empty."
          runbook: docs/runbook.md#penchantlogreset

      - alert: PenchantBacklogFilling
        expr: |
          max by (namespace, model, stream) (
            penchant_log_bytes / ignoring (stream) group_left penchant_log_max_bytes
          ) > 0.75
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.stream }} stream of {{ $labels.model }} is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#penchantbacklogfilling

      - alert: PenchantImpressionsDropped
        expr: |
          sum by (namespace, model) (rate(penchant_impressions_total{outcome="dropped"}[5m]))
            / sum by (namespace, model) (rate(penchant_impressions_total[5m]))
            > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.model }}'s impressions are dropped."
          runbook: docs/runbook.md#penchantimpressionsdropped

      - alert: PenchantLogNotDurable
        expr: max by (namespace, model) (penchant_warnings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A restart of Redis would lose {{ $labels.model }}'s clicks."
          runbook: docs/runbook.md#penchantlognotdurable

  - name: penchant-learning
    rules:
      - alert: PenchantNoLearner
        expr: max by (namespace, model) (penchant_learning_state{state="no_learner"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No learner leads {{ $labels.model }}."
          runbook: docs/runbook.md#penchantnolearner

      - alert: PenchantLearnerBehind
        expr: |
          max by (namespace, model) (penchant_learner_lag_seconds) > 60
          unless max by (namespace, model) (penchant_learning_state{state="paused"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The learner of {{ $labels.model }} is {{ $value | humanizeDuration }} behind."
          runbook: docs/runbook.md#penchantlearnerbehind

      - alert: PenchantClicksStopped
        expr: max by (namespace, model) (penchant_learning_state{state="clicks_stopped"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Clicks for {{ $labels.model }} have stopped coming."
          runbook: docs/runbook.md#penchantclicksstopped

      - alert: PenchantNoClicksYet
        expr: max by (namespace, model) (penchant_learning_state{state="no_clicks_yet"}) == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} has impressions, but has never had a click."
          runbook: docs/runbook.md#penchantnoclicksyet

      - alert: PenchantClicksUnmatched
        expr: |
          max by (namespace, model) (sum without (kind, outcome) (rate(penchant_feedback_total{kind="click", outcome="unmatched"}[15m])))
            / max by (namespace, model) (sum without (kind, outcome) (rate(penchant_feedback_total{kind="click"}[15m])))
            > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.model }}'s clicks find no impression."
          runbook: docs/runbook.md#penchantclicksunmatched

      - alert: PenchantFeedbackRejected
        expr: |
          max by (namespace, model) (sum without (kind, outcome) (rate(penchant_feedback_total{kind!="impression", outcome="rejected"}[15m])))
            / max by (namespace, model) (sum without (kind, outcome) (rate(penchant_feedback_total{kind!="impression"}[15m])))
            > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.model }}'s feedback cannot be learned."
          runbook: docs/runbook.md#penchantfeedbackrejected

  - name: penchant-feed
    rules:
      # The sign outlasts an outage by an hour, and PenchantClicksStopped tells of a total one.
      - alert: PenchantClicksMissing
        expr: |
          max by (namespace, model) (penchant_feed_signs{sign="clicks_missing"}) > 0
          unless max by (namespace, model) (penchant_learning_state{state="clicks_stopped"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Some clicks for {{ $labels.model }} never came, so impressions were skipped."
          runbook: docs/runbook.md#penchantclicksmissing

      - alert: PenchantClicksOff
        expr: max by (namespace, model) (penchant_feed_signs{sign="clicks_off"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Clicks for {{ $labels.model }} are far from what it predicted."
          runbook: docs/runbook.md#penchantclicksoff

      - alert: PenchantFeatureMissing
        expr: max by (namespace, model) (penchant_feed_signs{sign="feature_missing"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A feature of {{ $labels.model }} has gone missing."
          runbook: docs/runbook.md#penchantfeaturemissing

      - alert: PenchantFeatureRescaled
        expr: max by (namespace, model) (penchant_feed_signs{sign="feature_rescaled"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A feature of {{ $labels.model }} has changed in scale."
          runbook: docs/runbook.md#penchantfeaturerescaled

      - alert: PenchantCategoryUnshown
        expr: max by (namespace, model) (penchant_feed_signs{sign="category_unshown"}) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A category of {{ $labels.model }} is never shown."
          runbook: docs/runbook.md#penchantcategoryunshown

      - alert: PenchantCanaryWorse
        expr: |
          min by (namespace, model, measure) (penchant_trial_verdict) == -1
          and on (namespace, model) penchant_trial_share > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The canary of {{ $labels.model }} has a worse {{ $labels.measure }}."
          runbook: docs/runbook.md#penchantcanaryworse
