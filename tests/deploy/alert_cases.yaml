# Each case is laid over the healthy series, and must fire exactly the alerts that it names.
# test_monitoring.py hands them to `promtool test rules`. A value stands for a minute.
healthy:
  up{instance="b", job="penchant"}: "1x40"
  penchant_model_version{model="shop", instance="a"}: "3x40"
  penchant_model_version{model="shop", instance="b"}: "3x40"
  penchant_model_revision{model="shop", instance="a"}: "100+100x40"
  penchant_model_revision{model="shop", instance="b"}: "0+100x40"
  penchant_problems{model="shop", instance="a"}: "0x40"
  penchant_requests_total{model="shop", instance="a", route="predict", status="200"}: "0+1000x40"
  penchant_errors_total{model="shop", instance="a", route="predict", status="422"}: "0+100x40"
  penchant_request_duration_seconds_bucket{model="shop", instance="a", route="predict", le="0.05"}: "0+1000x40"
  penchant_request_duration_seconds_bucket{model="shop", instance="a", route="predict", le="0.25"}: "0+1000x40"
  penchant_request_duration_seconds_bucket{model="shop", instance="a", route="predict", le="+Inf"}: "0+1000x40"
  penchant_learning_state{model="shop", instance="a", state="learning"}: "1x40"
  penchant_learner_lag_seconds{model="shop", instance="a"}: "0.2x40"
  penchant_feedback_lost_total{model="shop", instance="a"}: "5x40"
  penchant_log_resets_total{model="shop", instance="a"}: "1x40"
  penchant_log_bytes{model="shop", instance="a", stream="feedback"}: "100x40"
  penchant_log_max_bytes{model="shop", instance="a"}: "1000x40"
  penchant_impressions_total{model="shop", instance="a", outcome="stored"}: "0+1000x40"
  penchant_feedback_total{model="shop", instance="a", kind="click", outcome="learned"}: "0+100x40"
  penchant_feedback_total{model="shop", instance="b", kind="click", outcome="learned"}: "0+100x40"
  penchant_feedback_total{model="shop", instance="b", kind="click", outcome="unmatched"}: "0+2x40"
  penchant_feedback_total{model="shop", instance="a", kind="impression", outcome="learned"}: "0+1000x40"

cases:
  a healthy service with old losses:
    fires: []
    series: {}
  nothing served:
    fires: [PenchantNothingServed]
    series:
      penchant_model_version{model="shop", instance="a"}: "3x10"
      penchant_model_version{model="shop", instance="b"}: "3x10"
  process down:
    fires: [PenchantProcessDown]
    series:
      up{instance="a", job="penchant"}: "0x40"
  scoring fails:
    fires: [PenchantScoringFails]
    series:
      penchant_errors_total{model="shop", instance="a", route="predict", status="500"}: "0+30x40"
  scoring slow:
    fires: [PenchantScoringSlow]
    series:
      penchant_request_duration_seconds_bucket{model="shop", instance="a", route="decide", le="0.05"}: "0+0x40"
      penchant_request_duration_seconds_bucket{model="shop", instance="a", route="decide", le="0.25"}: "0+100x40"
      penchant_request_duration_seconds_bucket{model="shop", instance="a", route="decide", le="+Inf"}: "0+100x40"
  replicas disagree:
    fires: [PenchantReplicasDisagree]
    series:
      penchant_model_version{model="shop", instance="c"}: "2x40"
  a scorer stuck at one revision:
    fires: [PenchantReplicasDisagree]
    series:
      penchant_model_revision{model="shop", instance="c"}: "0x40"
  problem reported:
    fires: [PenchantProblemReported]
    series:
      penchant_problems{model="shop", instance="c"}: "1x40"
  log unavailable:
    fires: [PenchantLogUnavailable]
    series:
      penchant_learning_state{model="shop", instance="a", state="log_unavailable"}: "1x40"
  feedback refused:
    fires: [PenchantFeedbackRefused]
    series:
      penchant_errors_total{model="shop", instance="a", route="feedback", status="503"}: "0+5x40"
  feedback lost:
    fires: [PenchantFeedbackLost]
    series:
      penchant_feedback_lost_total{model="shop", instance="c"}: "0x25 7x15"
  log reset:
    fires: [PenchantLogReset]
    series:
      penchant_log_resets_total{model="shop", instance="c"}: "1x25 2x15"
  backlog filling:
    fires: [PenchantBacklogFilling]
    series:
      penchant_log_bytes{model="shop", instance="a", stream="impressions"}: "900x40"
  impressions dropped:
    fires: [PenchantImpressionsDropped]
    series:
      penchant_impressions_total{model="shop", instance="a", outcome="dropped"}: "0+50x40"
  log not durable:
    fires: [PenchantLogNotDurable]
    series:
      penchant_warnings{model="shop", instance="a"}: "1x40"
  no learner:
    fires: [PenchantNoLearner]
    series:
      penchant_learning_state{model="shop", instance="a", state="no_learner"}: "1x40"
  learner behind:
    fires: [PenchantLearnerBehind]
    series:
      penchant_learner_lag_seconds{model="shop", instance="c"}: "0+30x40"
  clicks stopped:
    fires: [PenchantClicksStopped]
    series:
      penchant_learning_state{model="shop", instance="a", state="clicks_stopped"}: "1x40"
      penchant_feed_signs{model="shop", instance="a", sign="clicks_missing"}: "1x40"
  no clicks yet:
    fires: [PenchantNoClicksYet]
    series:
      penchant_learning_state{model="shop", instance="a", state="no_clicks_yet"}: "1x40"
  clicks unmatched:
    fires: [PenchantClicksUnmatched]
    series:
      penchant_feedback_total{model="shop", instance="a", kind="click", outcome="unmatched"}: "0+30x40"
  feedback rejected:
    fires: [PenchantFeedbackRejected]
    series:
      penchant_feedback_total{model="shop", instance="a", kind="entry", outcome="rejected"}: "0+5x40"
  clicks missing:
    fires: [PenchantClicksMissing]
    series:
      penchant_feed_signs{model="shop", instance="a", sign="clicks_missing"}: "1x40"
  clicks off:
    fires: [PenchantClicksOff]
    series:
      penchant_feed_signs{model="shop", instance="a", sign="clicks_off"}: "2x40"
  feature missing:
    fires: [PenchantFeatureMissing]
    series:
      penchant_feed_signs{model="shop", instance="a", sign="feature_missing"}: "1x40"
  feature rescaled:
    fires: [PenchantFeatureRescaled]
    series:
      penchant_feed_signs{model="shop", instance="a", sign="feature_rescaled"}: "1x40"
  category unshown:
    fires: [PenchantCategoryUnshown]
    series:
      penchant_feed_signs{model="shop", instance="a", sign="category_unshown"}: "1x40"
  canary worse:
    fires: [PenchantCanaryWorse]
    series:
      penchant_trial_verdict{model="shop", instance="a", measure="log_loss"}: "-1x40"
      penchant_trial_share{model="shop", instance="a"}: "0.1x40"
  the lag of a paused model:
    fires: []
    series:
      penchant_learner_lag_seconds{model="shop", instance="a"}: "0+60x40"
      penchant_learning_state{model="shop", instance="a", state="paused"}: "1x40"
  a shadow that is worse:
    fires: []
    series:
      penchant_trial_verdict{model="shop", instance="a", measure="log_loss"}: "-1x40"
      penchant_trial_share{model="shop", instance="a"}: "0x40"
  a failover under way:
    fires: []
    series:
      penchant_learning_state{model="shop", instance="a", state="log_unavailable"}: "0x29 1 0x10"
      penchant_learning_state{model="shop", instance="a", state="no_learner"}: "0x29 1 0x10"
      penchant_errors_total{model="shop", instance="a", route="feedback", status="503"}: "0x29 40x10"
  a release under way:
    fires: []
    series:
      penchant_model_version{model="shop", instance="a"}: "3x29 4x10"
  a new scorer that reports old losses:
    fires: []
    series:
      penchant_feedback_lost_total{model="shop", instance="c"}: "_x25 5x15"
  a scorer that catches up with old totals:
    fires: []
    series:
      penchant_feedback_lost_total{model="shop", instance="c"}: "0x25 5x15"
      penchant_log_resets_total{model="shop", instance="c"}: "0x25 1x15"
  totals that dip while the log comes back:
    fires: []
    series:
      penchant_feedback_lost_total{model="shop", instance="a"}: "5x25 3 5x14"
      penchant_log_resets_total{model="shop", instance="a"}: "1x25 0 1x14"
  feedback lost while the only scorer was replaced:
    fires: [PenchantFeedbackLost]
    series:
      penchant_feedback_lost_total{model="shop", instance="a"}: "5x5"
      penchant_feedback_lost_total{model="shop", instance="c"}: "_x25 9x15"
  a scorer that is not ready yet:
    fires: []
    series:
      penchant_errors_total{instance="a", route="readyz", status="503"}: "0+30x40"
      penchant_requests_total{instance="a", route="readyz", status="503"}: "0+30x40"
