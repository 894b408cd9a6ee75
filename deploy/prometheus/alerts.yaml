# Load with `rule_files`, or paste under `spec` of a PrometheusRule. docs/operations.md says what to do about each.
# Replicas on one database report the same stored counts, so each of them raises the alerts on those.
groups:
  - name: tocsin
    rules:
      - alert: TocsinDown
        # A replaced pod has a new address, so a server is known by the labels that outlive a pod, and not by its
        # instance. Labels that your targets lack count as equal. The three parts find:
        #   a server that has stopped answering;
        #   a target beside Tocsin servers that has not answered at all, and so cannot be known as another program;
        #   servers with no target left, as when service discovery leaves out a pod that is pending.
        expr: |
          (up == 0 and on (job, instance) last_over_time(tocsin_build_info[1d]))
          or (
            up == 0
            and on (job, namespace, app_kubernetes_io_name) last_over_time(tocsin_build_info[1d])
            unless max_over_time(up[1d]) == 1
          )
          or (
            group by (job, namespace, app_kubernetes_io_name, statefulset_kubernetes_io_pod_name) (
              last_over_time(tocsin_build_info[1d])
            )
            unless on (job, namespace, app_kubernetes_io_name, statefulset_kubernetes_io_pod_name) up
          )
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ or $labels.instance $labels.statefulset_kubernetes_io_pod_name $labels.job }} cannot be scraped."
      - alert: TocsinStoreCannotWrite
        expr: tocsin_store_writable == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store, or has not finished starting. Nothing fires."
      - alert: TocsinFiresUnacknowledged
        # Fires that wait on a paused topic do not count here.
        expr: tocsin_oldest_unfinished_fire_age_seconds > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A fire on {{ $labels.instance }} has been unacknowledged for {{ $value | humanizeDuration }}."
      - alert: TocsinTopicPaused
        # A pause is meant, so this only finds one that has been forgotten while fires pile up behind it.
        expr: tocsin_fires{state="waiting"} > 0 and ignoring (state) tocsin_topic_paused == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "Topic {{ $labels.topic }} has been paused for hours, and {{ $value }} fires wait."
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
        # A new pod may set records aside before its first scrape, so it is also held against its job a day earlier.
        expr: |
          delta(tocsin_unreadable_records[1d]) > 0
          or tocsin_unreadable_records > on (job, namespace) group_left () (
            max by (job, namespace) (max_over_time(tocsin_unreadable_records[1d] offset 1d))
            or 0 * max by (job, namespace) (tocsin_unreadable_records)
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has set aside records that it cannot read."
      - alert: TocsinInternalErrors
        # The second part finds errors that came before a server's first scrape, which no rise shows.
        expr: |
          sum without (service, method) (
            increase(tocsin_rpcs_total{code="internal"}[10m]) > 0
            or (
              tocsin_rpcs_total{code="internal"} > 0
              unless last_over_time(tocsin_rpcs_total{code="internal"}[1d] offset 10m)
            )
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} answers calls with INTERNAL."
