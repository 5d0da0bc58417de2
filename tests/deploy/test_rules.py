import yaml

from tests.deploy.files import DEPLOY, output, rules
from tests.support.programs import ROOT

CASES = DEPLOY / "prometheus" / "rules.test.yaml"
ALERTS = {rule["alert"] for rule in rules() if "alert" in rule}


def test_the_rules_pass_their_cases():
    assert "SUCCESS" in output("promtool", "test", "rules", CASES)


def test_prometheus_accepts_its_configuration_and_finds_the_rules():
    assert f"{len(rules())} rules found" in output(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yaml"
    )


def test_every_alert_fires_in_some_case():
    checks = [
        check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]
    ]
    assert {check["alertname"] for check in checks if check.get("exp_alerts")} == ALERTS


def test_every_alert_has_a_remedy_in_the_docs():
    page = (ROOT / "docs/alerts.md").read_text()
    assert {alert for alert in ALERTS if f"### {alert}\n" not in page} == set()
