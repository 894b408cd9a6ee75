# For `promtool test rules`. The instance "bad" has every fault, and "good" none.
rule_files: [../../deploy/prometheus/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="j", instance="bad"}', values: 1 0x30 }
      - { series: 'up{job="j", instance="good"}', values: 1x30 }
      - { series: 'up{job="j", instance="another program"}', values: 0x30 }
      - { series: 'tocsin_build_info{job="j", instance="bad"}', values: 1 stale }
      - { series: 'tocsin_build_info{job="j", instance="good"}', values: 1x30 }
      - { series: 'tocsin_store_writable{instance="bad"}', values: 0x30 }
      - { series: 'tocsin_store_writable{instance="good"}', values: 1x30 }
      - { series: 'tocsin_oldest_unfinished_fire_age_seconds{instance="bad"}', values: 0+60x30 }
      - { series: 'tocsin_oldest_unfinished_fire_age_seconds{instance="good"}', values: 5x30 }
      - { series: 'tocsin_fires{instance="bad", state="failed"}', values: 1x30 }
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
      - { series: 'tocsin_unreadable_records{instance="good"}', values: 1x30 }
      - { series: 'tocsin_rpcs_total{instance="bad", code="internal"}', values: 0+1x30 }
      - { series: 'tocsin_rpcs_total{instance="good", code="not_found"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{instance="bad"}', value: 9 }
