# For each alert, the values of each series on a healthy node and on a failing one, one a minute.
# YAML would read a bare 0x30 as a hexadecimal number.
AuctionRecsNodeDown:
  'up{job="auction-recs"}': [1x28 0 0, 0+0x30]
AuctionRecsServerErrors:
  'auction_recs_request_seconds_count{status="200"}': [0+1000x30, 0+1000x30]
  'auction_recs_request_seconds_count{status="503"}': [0+5x30, 0+20x30]
AuctionRecsOverloaded:
  'auction_recs_shed_requests_total{pool="lists",reason="overload"}': [0+0x22 90x7, 0+60x30]
  'auction_recs_shed_requests_total{pool="lists",reason="disconnect"}': [0+60x30, 0+0x30]
AuctionRecsSlowLists:
  'auction_recs_request_seconds_bucket{endpoint="search",le="0.25"}': [0+995x30, 0+950x30]
  'auction_recs_request_seconds_bucket{endpoint="search",le="1.0"}': [0+1000x30, 0+1000x30]
  'auction_recs_request_seconds_bucket{endpoint="search",le="+Inf"}': [0+1000x30, 0+1000x30]
AuctionRecsIndexLagging:
  'auction_recs_index_lag_seconds{}': [0.2x30, 0+60x30]
AuctionRecsIndexProblem:
  'auction_recs_index_problem{}': [0+0x20 1x9, 1x30]
AuctionRecsModelStale:
  'auction_recs_model_age_seconds{}': [90000+60x30, 260000+60x30]
AuctionRecsDatabaseReadOnly:
  'auction_recs_database_read_only{}': [0+0x29 1, 1x30]
AuctionRecsStoreUnavailable:
  'auction_recs_store_unavailable{}': [0+0x28 1 1, 1x30]
AuctionRecsImpressionsQueued:
  'auction_recs_impressions_waiting{}': [200x30, 0+1000x30]
AuctionRecsImpressionsDropped:
  'auction_recs_impressions_dropped_total{}': [7x30, 0+0x25 7x4]
AuctionRecsScrubbingOverdue:
  'auction_recs_oldest_pending_scrub_seconds{}': [0+60x30, 3600+60x30]
AuctionRecsSchedulesFailing:
  'auction_recs_schedules_failing{}': [0+0x10 1x19, 1x30]
