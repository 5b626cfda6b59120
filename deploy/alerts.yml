# Prometheus alert rules, for a scrape job named auction-recs with one target per web node.
groups:
  - name: auction-recs
    rules:
      - alert: AuctionRecsNodeDown
        expr: up{job="auction-recs"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer /metrics, or refuses the scrape's key."

      - alert: AuctionRecsServerErrors
        expr: >
          sum by (instance) (rate(auction_recs_request_seconds_count{status=~"5.."}[5m]))
          / sum by (instance) (rate(auction_recs_request_seconds_count[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of API requests fail on {{ $labels.instance }}. Check the database."

      - alert: AuctionRecsOverloaded
        expr: >
          sum by (instance, pool) (rate(auction_recs_shed_requests_total{reason="overload"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} sheds requests of the pool {{ $labels.pool }}."

      - alert: AuctionRecsSlowLists
        expr: >
          histogram_quantile(0.99, sum by (instance, le) (rate(
            auction_recs_request_seconds_bucket{endpoint=~"recommendations|front-page|alternatives|search"}[5m]
          ))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The p99 of lists on {{ $labels.instance }} is over 250 ms, without queueing."

      - alert: AuctionRecsIndexLagging
        expr: auction_recs_index_lag_seconds > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "New listings are not reaching the lists of {{ $labels.instance }}."

      - alert: AuctionRecsIndexProblem
        expr: auction_recs_index_problem == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks the live model or a complete index. See its log."

      - alert: AuctionRecsModelStale
        expr: auction_recs_model_age_seconds > 3 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The model is over three days old. Check the trainer, beat and the gate."

      - alert: AuctionRecsDatabaseReadOnly
        expr: auction_recs_database_read_only == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The database refuses the writes of {{ $labels.instance }}."

      - alert: AuctionRecsStoreUnavailable
        expr: auction_recs_store_unavailable == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read the artifact store."

      - alert: AuctionRecsImpressionsQueued
        expr: auction_recs_impressions_waiting > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write its impressions, and drops them at 50,000."

      - alert: AuctionRecsImpressionsDropped
        expr: increase(auction_recs_impressions_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has lost impressions, so reports will undercount."

      - alert: AuctionRecsScrubbingOverdue
        expr: auction_recs_oldest_pending_scrub_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A takedown or an erasure is unfinished after an hour. Check the worker and beat."

      - alert: AuctionRecsSchedulesFailing
        expr: auction_recs_schedules_failing > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A schedule is failing. The admin's Schedules screen has the cause."
