import copy
import re

import pytest
import yaml

from deploy.grafana import generate
from tests.deploy.files import DEPLOY, dashboards
from tests.deploy.grafana_schema import problems_of


def test_the_committed_json_is_current():
    committed = {path.name: path.read_text() for path in generate.FOLDER.iterdir()}
    assert committed == generate.rendered(), "run: python -m deploy.grafana.generate"


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_panels_fill_the_grid_without_overlapping(board):
    cells = [
        (x, y)
        for box in (panel["gridPos"] for panel in board["panels"])
        for x in range(box["x"], box["x"] + box["w"])
        for y in range(box["y"], box["y"] + box["h"])
    ]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_queries_use_the_variables_that_the_dashboard_has(board):
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    used = {name for query in queries for name in re.findall(r"\$([a-z]+)", query)}
    assert used | {"datasource"} == {variable["name"] for variable in board["templating"]["list"]}


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_a_dashboard_follows_grafanas_schema(board):
    assert list(problems_of(board)) == []


def test_the_schema_finds_a_wrong_name_choice_and_type():
    board = copy.deepcopy(dashboards()[0])
    panel = next(panel for panel in board["panels"] if panel["type"] == "timeseries")
    panel["options"]["legend"]["placment"] = "bottom"
    panel["fieldConfig"]["defaults"]["custom"]["stacking"]["mode"] = "stacked"
    panel["targets"][0]["range"] = "true"
    board["templating"]["list"][1]["refresh"] = 7
    found = [problem.rpartition(".")[2] for problem in problems_of(board)]
    assert found == ["refresh: 7", "legend: no member placment", "range: 'true'", "mode: 'stacked'"]


def test_provisioning_has_no_dollar_sign_for_grafana_to_expand():
    texts = [path.read_text() for path in DEPLOY.glob("grafana/provisioning/*/*.yaml")]
    assert ["$" in text.replace("$$", "") for text in texts] == [False, False]


def test_grafana_knows_the_scrape_interval():
    (source,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasources/prometheus.yaml").read_text())[
        "datasources"
    ]
    prometheus = yaml.safe_load((DEPLOY / "prometheus/prometheus.yaml").read_text())
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
