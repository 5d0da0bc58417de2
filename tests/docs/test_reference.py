"""The reference pages name all that the code has, and nothing else."""

import re

import pytest
import yaml

import tokenweir
from tests.docs.pages import PAGES, SOURCE, text_of
from tokenweir.config import Budget, Config, TargetSettings, TeamSettings, Upstream
from tokenweir.config.identity import Jwt
from tokenweir.config.notify import Webhook
from tokenweir.errors import Code

MANUAL = "".join(page.read_text(encoding="utf-8") for page in PAGES)
HTTP_API = text_of("http-api.md")


def first_cells(heading):
    """The code in the first column of the tables under a heading of the HTTP API's page."""
    section = HTTP_API.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"`([^`]+)`", " ".join(re.findall(r"(?m)^\| (.*?) \|", section))))


def test_the_table_of_refusals_has_each_code():
    assert first_cells("Refusals") == set(Code)


def test_the_tables_of_headers_have_each_header():
    header = r"x-tokenweir-[a-z-]*[a-z]"
    documented = " ".join(first_cells("Request headers") | first_cells("Reply headers"))
    assert set(re.findall(header, SOURCE)) - set(re.findall(header, documented)) == set()
    assert set(re.findall(header, MANUAL)) - set(re.findall(header, SOURCE)) == set()


def test_each_admin_route_is_listed(tmp_path):
    proxy = tokenweir.create_app(Config(store={"url": f"sqlite:///{tmp_path}/ledger.db"}))
    [admin] = [
        info["app"]
        for resource in tokenweir.create_admin_app(proxy).router.resources()
        if "app" in (info := resource.get_info())
    ]
    routes = {
        f"{route.method} {route.resource.canonical}".replace("{kind}/{owner}", "teams/{team}")
        for route in admin.router.routes()
        if route.method != "HEAD" and not re.match("/admin/(console|playground)", route.resource.canonical)
    }
    assert routes == set(re.findall(r"`([A-Z]+ /admin/[^`]*)`", HTTP_API))


def test_the_series_of_optional_services_are_documented():
    """tests/deploy compares the others with a running proxy's."""
    names = re.findall(r'\bSample\(\s*"(\w+)"', SOURCE)
    assert len(names) > 10
    assert [name for name in names if not re.search(rf"`(tokenweir_)?{name}(_total)?\b", MANUAL)] == []


def stated_defaults(heading):
    """The settings under a heading of the configuration's page whose default is given as a value."""
    section = re.split(r"\n##+ ", text_of("configuration.md").split(f"# {heading}\n")[1])[0]
    rows = re.findall(r"(?m)^\| `([\w.]+)` \| `([^`]+)` \|", section)
    return {name: yaml.safe_load(default) for name, default in rows}


@pytest.mark.parametrize(
    ("heading", "section", "required"),
    [
        ("upstreams", Upstream, {"api": "openai", "base_url": "http://127.0.0.1"}),
        ("Targets", TargetSettings, {"upstream": "a"}),
        ("teams and team_defaults", TeamSettings, {}),
        ("Budgets", Budget, {"usd": 1, "per": "day"}),
        ("identity", Jwt, {"issuer": "https://id.example", "audience": "a"}),
        ("notify", Webhook, {"url": "http://127.0.0.1"}),
    ],
)
def test_the_stated_defaults_of_an_entry_are_the_real_ones(heading, section, required):
    stated = {name: default for name, default in stated_defaults(heading).items() if "." not in name}
    assert stated
    assert section(**required, **stated).model_dump() == section(**required).model_dump()


@pytest.mark.parametrize(
    "heading", ["listen and admin", "store and timezone", "identity", "history", "telemetry", "limits"]
)
def test_the_stated_defaults_of_a_section_are_the_real_ones(heading):
    stated = {}
    for name, default in stated_defaults(heading).items():
        section, dot, setting = name.partition(".")
        if dot:
            stated.setdefault(section, {})[setting] = default
    assert stated
    assert Config(**stated).model_dump() == Config().model_dump()
