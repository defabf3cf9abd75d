# For `promtool test rules`. Each alert fires for the model or worker `bad`, and for no other.
rule_files:
  - ../../deploy/monitoring/alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="stream-nb", instance="bad"}', values: 0x10 }
      - { series: 'up{job="stream-nb", instance="blip"}', values: 1x7 0x2 }
      - { series: 'up{job="other", instance="other"}', values: 0x10 }
    alert_rule_test:
      - alertname: StreamNbWorkerDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-nb, instance: bad }
            exp_annotations: { summary: The worker at bad does not answer. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_ready{role="learner", model="bad"}', values: 1x4 stale }
      - { series: 'stream_nb_ready{role="scorer", model="bad"}', values: 1x20 }
      - { series: 'stream_nb_ready{role="learner", model="moved", instance="a"}', values: 1x4 stale }
      - { series: 'stream_nb_ready{role="learner", model="moved", instance="b"}', values: _x5 1x15 }
    alert_rule_test:
      - alertname: StreamNbNoWorkers
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, role: learner, model: bad }
            exp_annotations: { summary: No learner of bad is left. }

  - interval: 1m
    input_series:
      - { series: 'process_start_time_seconds{job="stream-nb", instance="bad"}', values: 0+60x10 }
      - { series: 'process_start_time_seconds{job="stream-nb", instance="once"}', values: 0x5 300x5 }
    alert_rule_test:
      - alertname: StreamNbRestarting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: stream-nb, instance: bad }
            exp_annotations: { summary: The worker at bad keeps restarting. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_ready{role="scorer", model="bad", instance="a"}', values: 0x10 }
      - { series: 'stream_nb_ready{role="scorer", model="bad", instance="b"}', values: 1x10 }
      - { series: 'stream_nb_ready{role="scorer", model="blip"}', values: 1x7 0x2 }
    alert_rule_test:
      - alertname: StreamNbNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, role: scorer, model: bad }
            exp_annotations: { summary: A scorer of bad cannot do its job. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_lag_records{role="learner", model="bad"}', values: 20000+1000x30 }
      - { series: 'stream_nb_lag_records{role="learner", model="draining"}', values: 900000-1000x30 }
      - { series: 'stream_nb_lag_records{role="learner", model="small"}', values: 0+10x30 }
    alert_rule_test:
      - alertname: StreamNbFallingBehind
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, role: learner, model: bad }
            exp_annotations: { summary: The learners of bad are not catching up. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_replica_age_seconds{model="bad"}', values: 0+60x10 }
      - { series: 'stream_nb_replica_age_seconds{model="good"}', values: 0.05x10 }
    alert_rule_test:
      - alertname: StreamNbReplicaStale
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: A scorer of bad no longer follows the model. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_events_total{role="scorer", model="bad"}', values: 0+1000x30 }
      - { series: 'stream_nb_dead_letters_total{role="scorer", model="bad", reason="no_fields"}', values: 0+50x30 }
      - { series: 'stream_nb_dead_letters_total{role="scorer", model="bad", reason="too_large"}', values: 0+1x30 }
      - { series: 'stream_nb_events_total{role="scorer", model="idle"}', values: 0x30 }
      - { series: 'stream_nb_dead_letters_total{role="scorer", model="idle", reason="no_fields"}', values: 0x30 }
    alert_rule_test:
      - alertname: StreamNbDeadLetters
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: warning, role: scorer, model: bad, reason: no_fields }
            exp_annotations: { summary: The scorers of bad refuse over 1% of records as no_fields. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_waiting_labels{model="bad"}', values: 90000x10 }
      - { series: 'stream_nb_waiting_labels{model="good", instance="a"}', values: 50000x10 }
      - { series: 'stream_nb_waiting_labels{model="good", instance="b"}', values: 50000x10 }
    alert_rule_test:
      - alertname: StreamNbLabelsWaiting
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: The room for labels of bad that wait for their events is nearly full. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_ledger_fill_ratio{model="bad"}', values: 0.85x10 }
      - { series: 'stream_nb_ledger_fill_ratio{model="good", instance="a"}', values: 0.5x10 }
      - { series: 'stream_nb_ledger_fill_ratio{model="good", instance="b"}', values: 0.5x10 }
    alert_rule_test:
      - alertname: StreamNbLedgerNearlyFull
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: "The ledger of bad is over 80% full, and learning waits at 100%." }

  - interval: 5m
    input_series:
      - { series: 'stream_nb_live_accuracy{model="bad"}', values: NaN NaN 0.95x36 0.6x12 }
      - { series: 'stream_nb_live_accuracy{model="good"}', values: NaN NaN 0.95x36 0.9x12 }
    alert_rule_test:
      - alertname: StreamNbAccuracyFell
        eval_time: 4h
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: The accuracy of bad is over 10 points below its average for the day. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_model_pruned{model="bad"}', values: 0x100 5000x20 }
      - { series: 'stream_nb_model_pruned{model="restarted"}', values: 5000x59 0 5000x60 }
    alert_rule_test:
      - alertname: StreamNbPruning
        eval_time: 2h
        exp_alerts:
          - exp_labels: { severity: info, model: bad }
            exp_annotations: { summary: Rare features of bad were pruned in the last hour. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_novelty_bucket{model="bad", le="0.95"}', values: 0+50x40 }
      - { series: 'stream_nb_novelty_count{model="bad"}', values: 0+100x40 }
      - { series: 'stream_nb_novelty_bucket{model="usual", le="0.95"}', values: 0+92x40 }
      - { series: 'stream_nb_novelty_count{model="usual"}', values: 0+100x40 }
      - { series: 'stream_nb_novelty_bucket{model="few", le="0.95"}', values: 0x40 }
      - { series: 'stream_nb_novelty_count{model="few"}', values: 0+1x40 }
    alert_rule_test:
      - alertname: StreamNbDrift
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: Over a quarter of the events that bad scores are unlike those that it learned. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_events_total{role="scorer", model="bad"}', values: 0+100x100 }
      - { series: 'stream_nb_field_events_total{model="bad", field="body"}', values: 0+90x60 5400x39 }
      - { series: 'stream_nb_field_events_total{model="bad", field="steady"}', values: 0+30x100 }
      - { series: 'stream_nb_field_events_total{model="bad", field="rare"}', values: 0+1x60 60x39 }
    alert_rule_test:
      - alertname: StreamNbFieldMissing
        eval_time: 100m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad, field: body }
            exp_annotations: { summary: The events that bad scores have body under half as often as usual. }

  - interval: 1m
    input_series:
      - { series: 'stream_nb_calibrated{model="bad"}', values: 1x5 0x15 }
      - { series: 'stream_nb_calibrated{model="young"}', values: 0x20 }
      - { series: 'stream_nb_calibrated{model="blip"}', values: 1x15 0x4 }
    alert_rule_test:
      - alertname: StreamNbCalibrationLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, model: bad }
            exp_annotations: { summary: The confidence of bad is no longer calibrated. }
