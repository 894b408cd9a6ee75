# For `promtool test rules`. Each series starts as a server's does: absent until the first scrape, and at zero only if a
# new server serves it so, which test/rpc/metrics.test.ts checks.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - name: the instance "bad" has every fault, and "good" none
    interval: 1m
    input_series:
      - { series: 'up{job="j", instance="bad"}', values: 1 0x30 }
      - { series: 'up{job="j", instance="good"}', values: 1x30 }
      - { series: 'up{job="j", instance="another program"}', values: 1 0x30 }
      - { series: 'tocsin_build_info{job="j", instance="bad"}', values: 1 stale }
      - { series: 'tocsin_build_info{job="j", instance="good"}', values: 1x30 }
      - { series: 'tocsin_store_writable{instance="bad"}', values: 0x30 }
      - { series: 'tocsin_store_writable{instance="good"}', values: 1x30 }
      - { series: 'tocsin_oldest_unfinished_fire_age_seconds{instance="bad"}', values: 0+60x30 }
      - { series: 'tocsin_oldest_unfinished_fire_age_seconds{instance="good"}', values: 5x30 }
      - { series: 'tocsin_fires{instance="bad", state="failed"}', values: 0 1x29 }
      - { series: 'tocsin_fires{instance="good", state="waiting"}', values: 1x30 }
      - { series: 'tocsin_deliveries_total{instance="bad"}', values: 0+100x30 }
      - { series: 'tocsin_deliveries_total{instance="good"}', values: 0+100x30 }
      - { series: 'tocsin_redeliveries_total{instance="bad"}', values: 0+50x30 }
      - { series: 'tocsin_redeliveries_total{instance="good"}', values: 0+1x30 }
      - { series: 'tocsin_fire_lateness_seconds_bucket{instance="bad", le="10"}', values: 0x30 }
      - { series: 'tocsin_fire_lateness_seconds_bucket{instance="bad", le="+Inf"}', values: 0+9x30 }
      - { series: 'tocsin_fire_lateness_seconds_bucket{instance="good", le="1"}', values: 0+8x30 }
      - { series: 'tocsin_fire_lateness_seconds_bucket{instance="good", le="+Inf"}', values: 0+9x30 }
      - { series: 'tocsin_store_sync_seconds_bucket{instance="bad", le="1"}', values: 0x30 }
      - { series: 'tocsin_store_sync_seconds_bucket{instance="bad", le="+Inf"}', values: 0+9x30 }
      - { series: 'tocsin_store_sync_seconds_bucket{instance="good", le="0.01"}', values: 0+9x30 }
      - { series: 'tocsin_store_sync_seconds_bucket{instance="good", le="+Inf"}', values: 0+9x30 }
      - { series: 'tocsin_unreadable_records{instance="bad"}', values: 0 1x30 }
      - { series: 'tocsin_unreadable_records{instance="good"}', values: 0x30 }
      - { series: 'tocsin_rpcs_total{instance="bad", code="internal"}', values: 0x24 1x5 }
      - { series: 'tocsin_rpcs_total{instance="good", code="not_found"}', values: _ 1+1x29 }
      - { series: 'tocsin_rpcs_total{instance="good", code="internal"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{instance="bad"}', value: 9 }

  - name: a pause is reported only when fires have waited behind it for hours
    interval: 1m
    input_series:
      - { series: 'tocsin_topic_paused{topic="forgotten"}', values: 1x300 }
      - { series: 'tocsin_fires{topic="forgotten", state="waiting"}', values: 5x300 }
      - { series: 'tocsin_topic_paused{topic="empty"}', values: 1x300 }
      - { series: 'tocsin_fires{topic="empty", state="waiting"}', values: 0x300 }
      - { series: 'tocsin_topic_paused{topic="resumed"}', values: 1x100 0x199 }
      - { series: 'tocsin_fires{topic="resumed", state="waiting"}', values: 5x300 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 3h, exp_samples: [] }
      - expr: count by (alertname, topic) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - { labels: '{alertname="TocsinTopicPaused", topic="forgotten"}', value: 1 }

  - name: a replaced pod never starts, under a job that scrapes every pod
    interval: 1m
    input_series:
      - { series: 'up{job="pods", app_kubernetes_io_name="tocsin", instance="old"}', values: 1x4 stale }
      - { series: 'tocsin_build_info{job="pods", app_kubernetes_io_name="tocsin", instance="old"}', values: 1x4 stale }
      - { series: 'up{job="pods", app_kubernetes_io_name="tocsin", instance="new"}', values: _x5 0x30 }
      - { series: 'up{job="pods", app_kubernetes_io_name="shop", instance="another program"}', values: 0x35 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="TocsinDown", instance="new"}', value: 1 }

  - name: a replaced sidecar stays pending, and so is no target, while its neighbour is replaced and starts
    interval: 1m
    input_series:
      - { series: 'up{job="pods", statefulset_kubernetes_io_pod_name="flow-0", instance="a"}', values: 1x4 stale }
      - {
          series: 'tocsin_build_info{job="pods", statefulset_kubernetes_io_pod_name="flow-0", instance="a"}',
          values: 1x4 stale,
        }
      - { series: 'up{job="pods", statefulset_kubernetes_io_pod_name="flow-1", instance="b"}', values: 1x4 stale }
      - {
          series: 'tocsin_build_info{job="pods", statefulset_kubernetes_io_pod_name="flow-1", instance="b"}',
          values: 1x4 stale,
        }
      - { series: 'up{job="pods", statefulset_kubernetes_io_pod_name="flow-1", instance="c"}', values: _x5 0 1x30 }
      - {
          series: 'tocsin_build_info{job="pods", statefulset_kubernetes_io_pod_name="flow-1", instance="c"}',
          values: _x6 1x30,
        }
    alert_rule_test:
      - alertname: TocsinDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: critical, job: pods, statefulset_kubernetes_io_pod_name: flow-0 }
            exp_annotations: { summary: flow-0 cannot be scraped. }

  - name: errors come before the first scrape, or are old when a gap in the scrapes ends
    interval: 1m
    input_series:
      - { series: 'tocsin_rpcs_total{instance="new", code="internal"}', values: _x40 3x30 }
      - { series: 'tocsin_rpcs_total{instance="old", code="internal"}', values: 0 3x9 stale _x28 3x30 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 42m
        exp_samples:
          - { labels: '{alertname="TocsinInternalErrors", instance="new"}', value: 1 }
      - expr: ALERTS
        eval_time: 55m
        exp_samples: []

  - name: a new pod finds more unreadable records than the pod before it, or the same
    interval: 5m
    input_series:
      - { series: 'tocsin_unreadable_records{job="more", instance="old"}', values: 1x300 stale }
      - { series: 'tocsin_unreadable_records{job="more", instance="new"}', values: _x301 2x10 }
      - { series: 'tocsin_unreadable_records{job="same", instance="old"}', values: 1x300 stale }
      - { series: 'tocsin_unreadable_records{job="same", instance="new"}', values: _x301 1x10 }
    promql_expr_test:
      - expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        eval_time: 25h30m
        exp_samples:
          - { labels: '{alertname="TocsinUnreadableRecords", job="more"}', value: 1 }
