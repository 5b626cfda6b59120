"""The suites that `benchmark --only` selects. `--help` imports this, so suites load lazily."""

from typing import NamedTuple

SUITES_PACKAGE = "evaluation.benchmarks.suites"


class Suite(NamedTuple):
    function_path: str  # within SUITES_PACKAGE; takes a BenchmarkConfig and yields Measurements
    process_group: str  # suites of one group share a subprocess
    needs_copy: bool = False  # it changes the catalogue or the model, so it runs only on request


SUITES = {
    "build": Suite("build_stages.report_build", "engine"),
    "kernels": Suite("retrieval_kernels.measure_kernels", "engine"),
    "requests": Suite("engine_requests.measure_front_page", "engine"),
    "dense": Suite("dense_scoring.measure_dense_scoring", "engine"),
    "alternatives": Suite("alternatives.measure_alternatives", "engine"),
    "extremes": Suite("edge_cases.measure_edge_cases", "engine"),
    # A separate group, because a process that maps the index lowers the web processes' PSS.
    "http": Suite("http_lists.measure_http_lists", "web"),
    "prices": Suite("price_estimates.measure_price_estimates", "web"),
    "audience": Suite("outreach.measure_audience", "web"),
    "batch": Suite("outreach.measure_batch", "batch"),
    "post": Suite("event_ingestion.measure_posting", "web"),
    "tracking": Suite("tracking.measure_tracking", "web"),
    "import": Suite("event_ingestion.measure_import", "web"),
    "start": Suite("startup.measure_startup", "web"),
    "admin": Suite("admin_pages.measure_admin_pages", "web"),
    "retrain": Suite("sustained_load.measure_retraining", "retrain", needs_copy=True),
    "soak": Suite("sustained_load.measure_soak", "soak", needs_copy=True),
    "isolation": Suite("isolation.measure_isolation", "isolation", needs_copy=True),
}
DEFAULT_SUITES = [name for name, suite in SUITES.items() if not suite.needs_copy]
