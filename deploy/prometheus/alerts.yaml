# Load with `rule_files`, or paste under `spec` of a PrometheusRule. docs/operations.md says what to do about each.
# Replicas on one database report the same stored counts, so each of them raises the alerts on those.
groups:
  - name: tocsin
    rules:
      - alert: TocsinDown
        # Any target that has been a Tocsin server within a day, whatever its job is called.
        expr: up == 0 and on (job, instance) last_over_time(tocsin_build_info[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
      - alert: TocsinStoreCannotWrite
        expr: tocsin_store_writable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, or has not finished starting. Nothing fires."
      - alert: TocsinFiresUnacknowledged
        expr: tocsin_oldest_unfinished_fire_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A fire on {{ $labels.instance }} has been unacknowledged for {{ $value | humanizeDuration }}."
      - alert: TocsinFiresFailed
        expr: tocsin_fires{state="failed"} > 0
        labels: { severity: warning }
        annotations:
          summary: "Topic {{ $labels.topic }} has {{ $value }} failed fires."
      - alert: TocsinManyRedeliveries
        expr: rate(tocsin_redeliveries_total[10m]) / rate(tocsin_deliveries_total[10m]) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the deliveries on topic {{ $labels.topic }} are repeats."
      - alert: TocsinFiresLate
        # The median, since a deadline that is armed in the past is late through no fault of the server.
        expr: histogram_quantile(0.5, rate(tocsin_fire_lateness_seconds_bucket[5m])) > 5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Half of the fires on {{ $labels.instance }} are over {{ $value | humanizeDuration }} late."
      - alert: TocsinSlowSyncs
        expr: histogram_quantile(0.9, rate(tocsin_store_sync_seconds_bucket[5m])) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A tenth of the writes on {{ $labels.instance }} take over {{ $value | humanizeDuration }}."
      - alert: TocsinUnreadableRecords
        expr: delta(tocsin_unreadable_records[1d]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has set aside records that it cannot read."
      - alert: TocsinInternalErrors
        expr: sum without (service, method) (rate(tocsin_rpcs_total{code="internal"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} answers calls with INTERNAL."
