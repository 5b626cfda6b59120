import re
import subprocess
from pathlib import Path

import yaml

from recommender.services.runtime.metrics import render_metrics
from recommender.services.runtime.process import Runtime
from tests.support.processes import REPOSITORY_ROOT
from tests.support.tools import require_tool

RULES_PATH = REPOSITORY_ROOT / "deploy/alerts.yml"
(RULE_GROUP,) = yaml.safe_load(RULES_PATH.read_text())["groups"]
CASES = yaml.safe_load(Path(__file__).with_name("alert_cases.yml").read_text())


def run_promtool(*arguments):
    command = [require_tool("promtool"), *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_the_rules():
    run_promtool("check", "rules", "--lint-fatal", RULES_PATH)


def test_each_alert_fires_for_the_failing_node_only(tmp_path):
    assert CASES.keys() == {rule["alert"] for rule in RULE_GROUP["rules"]}
    firing = 'count by (alertname, instance) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": series.replace("{", f'{{instance="{instance}",'), "values": values}
                for series, pair in case.items()
                for instance, values in zip(("healthy", "failing"), pair, strict=True)
            ],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "30m",
                    "exp_samples": [
                        {"labels": f'{{alertname="{name}",instance="failing"}}', "value": 1}
                    ],
                }
            ],
        }
        for name, case in CASES.items()
    ]
    path = tmp_path / "tests.yml"
    path.write_text(yaml.safe_dump({"rule_files": [str(RULES_PATH)], "tests": tests}))
    run_promtool("test", "rules", path)


def test_every_metric_in_the_rules_is_exported(db):
    Runtime().update_gauges()
    exported = set(re.findall(r"^# TYPE (\w+)", render_metrics().decode(), re.MULTILINE))
    used = set(re.findall(r"(auction_recs_\w+?)(?:_bucket|_count)?\b", RULES_PATH.read_text()))
    assert used
    assert used <= exported
