"""The text of a scrape, read by prometheus-client's own parser."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.history.fixtures import charged_call
from tokenweir.telemetry.metrics import Metrics


def lines_of(metrics, scraper=None):
    return (line for family in metrics.families(scraper) for line in family.lines())


def requests_in(lines):
    samples = (each for family in text_string_to_metric_families("".join(lines)) for each in family.samples)
    return {each.labels["team"]: each.value for each in samples if each.name == "tokenweir_requests_total"}


@pytest.mark.parametrize("team", ['say "hi"', "back\\n\\", "two\nlines", "{0} {", '",x="1', "équipe"])
def test_a_teams_name_stays_text(team):
    metrics = Metrics(has_teams=True)
    metrics.write([charged_call(team=team)] * 2)
    assert requests_in(lines_of(metrics)) == {team: 2}


def test_a_series_that_begins_during_a_scrape_is_still_first_scraped_as_zero():
    metrics = Metrics(has_teams=True)
    metrics.write([charged_call(team="early")])
    lines = lines_of(metrics, "prometheus")
    begun = [next(lines), next(lines)]
    metrics.write([charged_call(team="late")])
    assert requests_in([*begun, *lines]) == {"early": 0}
    assert requests_in(lines_of(metrics, "prometheus")) == {"early": 1, "late": 0}
    assert requests_in(lines_of(metrics, "prometheus")) == {"early": 1, "late": 1}


def test_a_scrape_that_is_cut_off_shows_no_series():
    metrics = Metrics(has_teams=True)
    metrics.write([charged_call()])
    lines = lines_of(metrics, "prometheus")
    assert requests_in([next(lines), next(lines)]) == {"search": 0}
    assert requests_in(lines_of(metrics, "prometheus")) == {"search": 0}
