"""The FOCUS export, against the rules of version 1.2 of the specification."""

import asyncio
import csv
import io
import json
import re
from datetime import date
from decimal import Decimal

import typer
from typer.testing import CliRunner

from tests.support.proxy import CLAUDE_HELLO, TEAM_KEY, settings_for
from tokenweir.budgets.focus import focus_dimensions, focus_pieces
from tokenweir.budgets.usage_report import UsageReport
from tokenweir.catalog.catalog import Catalog
from tokenweir.cli.usage import usage
from tokenweir.config import Config
from tokenweir.store.ledger import Totals

COSTS = ("BilledCost", "ContractedCost", "EffectiveCost", "ListCost")
NEVER_NULL = (
    *COSTS,
    *("BillingAccountId", "BillingAccountName", "BillingCurrency", "BillingPeriodEnd", "BillingPeriodStart"),
    *("ChargeCategory", "ChargeDescription", "ChargePeriodEnd", "ChargePeriodStart", "InvoiceIssuerName"),
    *("PricingQuantity", "PricingUnit", "ProviderName", "PublisherName", "ServiceCategory", "ServiceName"),
)
PERIODS = ("BillingPeriodStart", "ChargePeriodStart", "ChargePeriodEnd", "BillingPeriodEnd")
CONFIG = {
    "timezone": "Europe/Paris",
    "upstreams": {
        "bedrock": {"api": "bedrock", "base_url": "https://bedrock-runtime.us-east-1.amazonaws.com"},
        "gpu": {"api": "openai", "base_url": "http://127.0.0.1:1/v1"},
    },
    "organizations": {"acme": {"teams": ["search"]}},
    "teams": {"search": {"keys": [TEAM_KEY], "labels": {"cost_centre": "4711"}}},
}


def valid_rows(text):
    reader = csv.DictReader(io.StringIO(text))
    rows, columns = list(reader), reader.fieldnames
    assert {*NEVER_NULL, "ChargeClass"} <= set(columns)
    assert all(re.fullmatch(r"(x_)?[A-Z][A-Za-z]+", column) for column in columns)
    assert columns == sorted(columns, key=lambda column: column.startswith("x_"))
    for row in rows:
        assert all(row[column] for column in NEVER_NULL)
        assert all(re.fullmatch(r"\d+\.\d+", row[each]) for each in (*COSTS, "PricingQuantity"))
        instants = [row[column] for column in PERIODS]
        assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", each) for each in instants)
        assert instants[0] <= instants[1] < instants[2] <= instants[3]
        assert (row["ChargeCategory"], row["ChargeClass"], row["BillingCurrency"]) == ("Usage", "", "USD")
        assert all(isinstance(value, str) for value in json.loads(row["Tags"] or "{}").values())
    return rows


def exported(*rows, by=()):
    config, day = Config(**CONFIG), date(2027, 3, 28)
    report = UsageReport(day, day, focus_dimensions(by), [Totals(*row) for row in rows])
    return valid_rows(b"".join(focus_pieces(report, config, Catalog(config))).decode())


def test_a_row_names_who_is_billed_by_whom_on_the_day_that_the_clocks_change():
    names = ("2027-03-28", "search", "web", "claude-sonnet-4-5", "bedrock")
    [row] = exported((names, (3, 1, 1000, 200, 30, 4, 2_000_000_001, 0, 0)))
    assert row == {
        **dict.fromkeys(COSTS, "2.000000001"),
        **dict.fromkeys(("BillingAccountId", "BillingAccountName"), "bedrock"),
        **dict.fromkeys(("InvoiceIssuerName", "ProviderName"), "AWS Bedrock"),
        **dict.fromkeys(("SubAccountId", "SubAccountName"), "search"),
        **dict.fromkeys(("ConsumedQuantity", "PricingQuantity"), "1234.0"),
        **dict.fromkeys(("ConsumedUnit", "PricingUnit"), "Tokens"),
        **dict.fromkeys(("ChargeClass", "CommitmentDiscountStatus", "InvoiceId", "x_User", "x_Session"), ""),
        "BillingCurrency": "USD",
        "BillingPeriodStart": "2027-02-28T23:00:00Z",
        "BillingPeriodEnd": "2027-03-31T22:00:00Z",
        "ChargePeriodStart": "2027-03-27T23:00:00Z",
        "ChargePeriodEnd": "2027-03-28T22:00:00Z",
        "ChargeCategory": "Usage",
        "ChargeDescription": "Calls to claude-sonnet-4-5 on bedrock",
        "ChargeFrequency": "Usage-Based",
        "PublisherName": "Anthropic",
        "ServiceCategory": "AI and Machine Learning",
        "ServiceName": "claude-sonnet-4-5",
        "ServiceSubcategory": "Generative AI",
        "Tags": '{"cost_centre":"4711"}',
        "x_Key": "web",
        "x_Organization": "acme",
        "x_Requests": "3",
        "x_EstimatedRequests": "1",
        "x_UncachedInputTokens": "1000",
        "x_CacheReadTokens": "200",
        "x_CacheWriteTokens": "30",
        "x_OutputTokens": "4",
        "x_UnpricedRequests": "0",
        "x_UnmeteredRequests": "0",
    }


def test_charges_without_tokens_or_a_known_upstream_are_valid_too():
    own, gone = exported(
        (("2027-03-28", "ads", "", "sketch", "gpu"), (5, 0, 0, 0, 0, 0, 10**9, 0, 0)),
        (("2027-03-28", "ads", "", "", ""), (1, 0, 0, 0, 0, 0, 0, 0, 1)),
    )
    assert (own["PricingQuantity"], own["PricingUnit"], own["ProviderName"]) == ("5.0", "Requests", "gpu")
    assert (gone["BilledCost"], gone["Tags"], gone["x_UnmeteredRequests"]) == ("0.0", "", "1")


def test_callers_text_is_no_formula_and_tags_keep_their_values():
    names = ("2027-03-28", "=team", "", "@model", "gpu", "+user", "a;=1")
    [row] = exported((names, (1, 0, 1, 0, 0, 0, 1, 0, 0)), by=("user", "tag:feature"))
    assert not any(re.search(r"(^|;)[=+@]", cell) for cell in row.values())
    assert json.loads(row["Tags"]) == {"feature": "a;=1"}


async def test_the_route_and_the_command_export_what_the_ledger_has(start_proxy, provider, tmp_path):
    proxy = await start_proxy(team={"labels": {"cost_centre": "4711"}})
    await proxy.post(headers={"x-tokenweir-tags": "feature=autolabel", "x-tokenweir-user": "u-417"})
    await proxy.post(CLAUDE_HELLO, "/v1/messages")
    await proxy.reaches(2, "history_written_records_total")
    total = Decimal(json.loads((await proxy.admin("/admin/usage")).raw)["total"]["cost_usd"])

    plain = await proxy.admin("/admin/usage?format=focus&by=team")
    detailed = await proxy.admin("/admin/usage?format=focus&by=hour,user,tag:feature")
    assert plain.content_type == "text/csv"
    for answer in (plain, detailed):
        rows = valid_rows(answer.raw.decode())
        assert sum(Decimal(row["BilledCost"]) for row in rows) == total
    assert [(row["x_User"], json.loads(row["Tags"])) for row in rows] == [
        ("", {"cost_centre": "4711"}),
        ("u-417", {"cost_centre": "4711", "feature": "autolabel"}),
    ]

    settings = settings_for(
        provider.url,
        f"sqlite:///{tmp_path}/ledger.db",
        {"labels": {"cost_centre": "4711"}},
        {"api_key": "${UNSET_KEY}"},
    )
    (tmp_path / "tokenweir.yaml").write_text(json.dumps(settings))
    app = typer.Typer()
    app.command()(usage)
    flags = ["--focus", "--config", str(tmp_path / "tokenweir.yaml")]
    result = await asyncio.to_thread(CliRunner().invoke, app, flags, catch_exceptions=False)
    assert result.stdout_bytes == plain.raw
