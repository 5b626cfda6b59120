import os
import re
import subprocess
import sys
import tomllib
from typing import Annotated, get_args, get_origin, get_type_hints

import pytest
from annotated_types import Interval

from auction_recs.embedded import programs
from auction_recs.environment import OPTION_CLASSES, VARIABLE_NAMES, validate_environment
from auction_recs.options import DeploymentOptions
from recommender.conf import get_settings
from recommender.option_parsing import PREFIX, OptionError, read_options
from recommender.options import DataRetention, TrainingOptions
from tests.support.processes import REPOSITORY_ROOT

RELEASED_NAMES = """
ALLOWED_HOSTS ALSO_TRAIN AUTO_MIGRATE BUILD_IN_PLACE_ROWS CACHE CLOCK_SKEW_SECONDS
CLUSTER_MIN_SUPPORT CLUSTER_ROOTS CLUSTER_SAMPLE COMPACT_AFTER_EVENTS COMPACT_AFTER_LISTINGS
CONDA_CHANNEL CONDITION_ORDER CURRENCY_SIGN DEBUG DEFAULT_RECOMMENDER DIMENSIONS
EVALUATION_MAX_SHARDS EVALUATION_SHARD_LISTS EVENT_RETENTION_DAYS FATIGUE_DAYS FATIGUE_VISITS
FOLLOW_LIMIT GATE_DAYS GATE_HOLD_DAYS GATE_MIN_REQUESTS GATE_REQUESTS GATE_TOLERANCE HISTORY_LIMIT
HOME HSTS_SECONDS HSTS_SUBDOMAINS IMPORT_CONNECTIONS IMPRESSION_RETENTION_DAYS KEEP_VERSIONS
LISTING_RETENTION_DAYS LOG_LEVEL MAX_BATCH_ROWS MAX_BODY_BYTES MAX_PAGING_DEPTH MAX_TERMS
MIN_SESSIONS MIN_TERM_COUNT MIN_W2V_COUNT N_CAND_ITEMS N_CATEGORIES N_LAST_ITEMS N_RECS N_REVISITS
N_SEARCHES PLACEMENT_WEIGHTS POLL_SECONDS POSTINGS_BUDGET QUALITY_WEIGHT QUERY_BOOST RATE_LIMIT
RECENT_SEARCHES REDELIVER_SECONDS S3_BUCKET S3_ENDPOINT SEARCH_HALF_LIFE SECRET_KEY SEED
SEED_CLUSTERS SELLER_SHARE SERVICE_USER SIMILARITY_WEIGHT SMALL_LOG_EVENTS SMALL_LOG_LISTINGS
SNAPSHOT_MAX_CLOSED_SHARE TIME_ZONE TITLE_LANGUAGE TLS_PROXY TRUSTED_ORIGINS UNPACK_MEGABYTES
UPLOAD_KEPT_REJECTS UPLOAD_MAX_MEGABYTES UPLOAD_RETENTION_DAYS WINDOW WORKER_WAIT_SECONDS
"""


def read_source_files():
    for package in ("auction_recs", "evaluation", "recommender"):
        for path in (REPOSITORY_ROOT / package).rglob("*.py"):
            yield path.read_text()


def get_validation_error(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(OptionError) as raised:
        validate_environment()
    return str(raised.value)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("EVENT_RETENTION_DAYS", "-1", ">= 0, got -1"),
        ("EVENT_RETENTION_DAYS", "1,095", "a number, got '1,095'"),
        ("EVENT_RETENTION_DAYS", "1y", "a number, got '1y'"),
        ("EVENT_RETENTION_DAYS", "", "a number, got ''"),
        ("EVENT_RETENTION_DAYS", "1\n2", r"a number, got '1\n2'"),
        ("EVENT_RETENTION_DAYS", "nan", "a finite number, got 'nan'"),
        ("EVENT_RETENTION_DAYS", "inf", "a finite number, got 'inf'"),
        ("EVENT_RETENTION_DAYS", "1e9", "<= 100000, got 1e9"),
        ("RATE_LIMIT", "10.000", "an integer, got '10.000'"),
        ("RATE_LIMIT", "10k", "an integer, got '10k'"),
        ("POLL_SECONDS", "0", "> 0, got 0"),
        ("N_SEARCHES", "0", ">= 1, got 0"),
        ("SELLER_SHARE", "50", "<= 1, got 50"),
        ("QUERY_BOOST", "-1.0", ">= 0, got -1.0"),
        ("TLS_PROXY", "maybe", "true or false, got 'maybe'"),
        ("DEFAULT_RECOMMENDER", "sir", "one of lastitems, *, got 'sir'"),
        ("ALSO_TRAIN", "lsi,word2vec", "one of lastitems, *, got 'word2vec'"),
        ("TITLE_LANGUAGE", "klingon", "one of *finnish*, got 'klingon'"),
        ("PLACEMENT_WEIGHTS", "lost=1", "*placement=w1:w2*, got 'lost=1'"),
        ("PLACEMENT_WEIGHTS", "a=nan:1", "*placement=w1:w2*, got 'a=nan:1'"),
        ("TIME_ZONE", "Europe/Helsinky", "an IANA time zone*, got 'Europe/Helsinky'"),
        ("TIME_ZONE", "Europe", "an IANA time zone*, got 'Europe'"),
        ("LOG_LEVEL", "loud", "one of DEBUG*, got 'loud'"),
        ("ALLOWED_HOSTS", "a.example,http://b.example", "host names*, got 'http://b.example'"),
        ("TRUSTED_ORIGINS", "a.example", "origins*, got 'a.example'"),
        ("GATE_REQUESTS", "20", ">= AUCTION_RECS_GATE_MIN_REQUESTS (50), got 20"),
        ("S3_ENDPOINT", "user:password@store.example", "an http:// or https:// URL"),
    ],
)
def test_invalid_value_is_rejected(monkeypatch, name, value, expected):
    message = get_validation_error(monkeypatch, **{PREFIX + name: value})
    pattern = re.escape(f"{PREFIX}{name} must be {expected}").replace(r"\*", ".*")
    assert re.fullmatch(pattern, message)


@pytest.mark.parametrize(
    ("name", "suggestion"),
    [
        ("AUCTION_RECS_EVENT_RETENTION", "AUCTION_RECS_EVENT_RETENTION_DAYS"),
        ("AUCTION_RECS_TIMEZONE", "AUCTION_RECS_TIME_ZONE"),
        ("AUCTION_RECS_secret_key", "AUCTION_RECS_SECRET_KEY"),
        ("AUCTIONRECS_DEBUG", "AUCTION_RECS_DEBUG"),
        ("AUCTION_RECS_DATABASE_URL", "DATABASE_URL"),
    ],
)
def test_misspelt_name_gets_a_suggestion(monkeypatch, name, suggestion):
    message = get_validation_error(monkeypatch, **{name: "a secret"})
    assert message == f"{name} is not a setting (did you mean {suggestion}?)"


def test_only_the_injected_variables_are_ignored(monkeypatch):
    service_links = {
        "SERVICE_HOST": "10.0.0.1",
        "SERVICE_PORT": "80",
        "SERVICE_PORT_HTTP": "80",
        "PORT": "tcp://10.0.0.1:80",
        "PORT_80_TCP": "tcp://10.0.0.1:80",
        "PORT_80_TCP_PROTO": "tcp",
        "PORT_80_TCP_PORT": "80",
        "PORT_80_TCP_ADDR": "10.0.0.1",
    }
    variables = programs.ENVIRONMENT | {
        service + name: value
        for service in (PREFIX, f"{PREFIX}WEB_")
        for name, value in service_links.items()
    }
    message = get_validation_error(monkeypatch, **variables, AUCTION_RECS_ADMIN_PORT="8000")
    assert re.fullmatch(r"AUCTION_RECS_ADMIN_PORT is not a setting [^;]*", message)


def test_valid_values_are_parsed_exactly(monkeypatch, settings):
    variables = {
        "EVENT_RETENTION_DAYS": "1e3",
        "LISTING_RETENTION_DAYS": "1",
        "ALSO_TRAIN": "lsi, w2v,",
        "SECRET_KEY": '$HOME ["x"] ',
        "AUTO_MIGRATE": "Off",
    }
    for name, value in variables.items():
        monkeypatch.setenv(PREFIX + name, value)
    settings.AUCTION_RECS = {"LISTING_RETENTION_DAYS": 0.5}
    assert get_settings(DataRetention) == DataRetention(1000.0, 0.5)
    assert get_settings(TrainingOptions).also_train == ("lsi", "w2v")
    deployment = get_settings(DeploymentOptions)
    assert (deployment.secret_key, deployment.auto_migrate) == ('$HOME ["x"] ', False)


@pytest.mark.parametrize("options_class", OPTION_CLASSES)
def test_defaults_are_valid_as_text(options_class):
    defaults = options_class()
    texts = {
        name.upper(): ",".join(value) if isinstance(value, tuple) else str(value)
        for name, value in vars(defaults).items()
    }
    assert read_options(options_class, texts) == defaults


@pytest.mark.parametrize("options_class", OPTION_CLASSES)
def test_every_numeric_option_has_both_bounds(options_class):
    for name, hint in get_type_hints(options_class, include_extras=True).items():
        base_type, *metadata = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        if base_type in (int, float):
            bounds = [len(list(item)) for item in metadata if isinstance(item, Interval)]
            assert bounds == [2], f"{name} needs an Interval with a minimum and a maximum"


def test_released_names_remain_and_no_name_has_two_fields():
    assert {PREFIX + name for name in RELEASED_NAMES.split()} <= set(VARIABLE_NAMES)
    assert len(set(VARIABLE_NAMES)) == len(VARIABLE_NAMES)


def test_everything_that_the_source_reads_is_validated_at_start_up():
    source = "\n".join(read_source_files())
    used_classes = set(re.findall(r"\b(?:get_settings|read_options)\(([A-Z]\w+)", source))
    assert used_classes == {options_class.__name__ for options_class in OPTION_CLASSES}
    assert set(re.findall(rf"\b{PREFIX}\w*[A-Z]\b", source)) <= set(VARIABLE_NAMES)


def run_python(arguments, home, **variables):
    environment = os.environ | variables
    environment |= {
        "AUCTION_RECS_HOME": str(home),
        "DJANGO_SETTINGS_MODULE": "auction_recs.settings",
    }
    return subprocess.run(
        [sys.executable, *arguments.split()],
        cwd=REPOSITORY_ROOT,
        env=environment,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "manage.py up --port 0",
        "manage.py migrate",
        "-m auction_recs.wsgi",
        "-m celery --app auction_recs.celery worker",
        "-m celery --app auction_recs.celery beat",
    ],
)
def test_process_exits_with_one_line_before_it_writes_anything(tmp_path, arguments):
    result = run_python(arguments, tmp_path / "home", AUCTION_RECS_EVENT_RETENTION_DAYS="-1")
    assert result.stderr == "AUCTION_RECS_EVENT_RETENTION_DAYS must be >= 0, got -1\n"
    assert result.returncode == 1
    assert not list(tmp_path.iterdir())


def test_version_is_the_projects(tmp_path):
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    output = run_python("manage.py --version", tmp_path).stdout
    assert output == f"auction-recs {project['version']}\n"


def test_help_does_not_import_pydantic(tmp_path):
    result = run_python("-X importtime manage.py --help", tmp_path)
    assert "import_data" in result.stdout
    assert "pydantic" not in result.stderr


def test_settings_limit_thread_pools_before_numpy_is_imported(tmp_path):
    imports = run_python("-X importtime -m auction_recs.settings", tmp_path).stderr
    assert "recommender.options" in imports
    assert "numpy" not in imports


def test_reference_lists_exactly_the_known_names():
    _, _, prefixed_tables = (
        (REPOSITORY_ROOT / "docs/settings.md").read_text().partition("## Deployment")
    )
    documented_names = re.findall(r"^\| `(\w+)` \|", prefixed_tables, re.MULTILINE)
    assert sorted(PREFIX + name for name in documented_names) == sorted(VARIABLE_NAMES)
