"""Replay every recording through a running proxy: python -m bench.replay

The upstream must get the recorded request, the client the recorded reply, and the meter the recorded usage.
Each charge must be the right amount of dollars, as `bench.dollars` judges it.
"""

import asyncio
import json
import logging
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from types import SimpleNamespace

import aiohttp
from yarl import URL

from bench import dollars, recordings
from tests.support.provider import Provider, reply
from tokenweir.config import Config
from tokenweir.service import main as service

_PATHS = {
    "openai_chat": "/v1/chat/completions",
    "openai_responses": "/v1/responses",
    "openai_embeddings": "/v1/embeddings",
    "openai_completions": "/v1/completions",
    "anthropic_messages": "/v1/messages",
    "anthropic_count": "/v1/messages/count_tokens",
}
LEAST_MATCHING_SHARE = 0.995


@dataclass
class Findings:
    records: int = 0
    with_usage: int = 0
    changed_requests: list = field(default_factory=list)
    changed_replies: list = field(default_factory=list)
    withheld_usage: list = field(default_factory=list)
    wrong_usage: list = field(default_factory=list)
    free_calls: list = field(default_factory=list)
    outcomes: Counter = field(default_factory=Counter)
    verdicts: dict = field(default_factory=dict)  # on the dollars, by recording

    @property
    def wrong_dollars(self):
        return {name: verdict for name, verdict in self.verdicts.items() if verdict.kind == dollars.WRONG}

    @property
    def matching_share(self):
        return 1 - len(self.wrong_usage) / self.with_usage

    @property
    def passes(self):
        is_transparent = not (self.changed_requests or self.changed_replies or self.free_calls)
        return is_transparent and self.matching_share >= LEAST_MATCHING_SHARE and not self.wrong_dollars

    def note_charge(self, name, record, metered):
        self.records += 1
        self.outcomes[metered.outcome + " (estimated)" * bool(metered.spend and metered.spend.estimated)] += 1
        is_served = record["status"] == 200 and metered.outcome not in ("unmetered", "upstream_error")
        if is_served and not metered.spend:
            self.free_calls.append(name)
        if record["usage"] and not record["api"].endswith("_count"):
            self.with_usage += 1
            if difference := _usage_difference(record["usage"], metered):
                self.wrong_usage.append(f"{name}: {difference}")
        if metered.spend and (record["usage"] or dollars.states_cost(record)):
            self.verdicts[name] = dollars.judge(record, metered)


def our_path(record):
    if record["api"].startswith("gemini"):
        return "/v1beta/models/" + record["path"].rpartition("/models/")[2]
    is_azure = re.match(r"/+openai/(deployments|v1)/", record["path"]) and "azure" in record["host"]
    return "/" + record["path"].lstrip("/") if is_azure else _PATHS[record["api"]]


def proxy_config(provider_url, folder, upstreams=None, provider=None, **team):
    upstream = {"base_url": provider_url, "provider": provider, "discover_window": False}
    return Config.model_validate(
        {
            "listen": {"port": 0},
            "admin": {"port": 0},
            "store": {"url": f"sqlite:///{folder}/replay.db"},
            "upstreams": upstreams
            or {api: {"api": api, **upstream} for api in ("openai", "anthropic", "gemini")},
            "team_defaults": team,
        }
    )


async def send(client, proxy, body, path):
    """The status and bytes that the client got, and the proxy's record of the call."""
    records = []
    proxy.telemetry.sinks.append(SimpleNamespace(write=records.extend))
    url = URL(proxy.proxy_url + path, encoded="%" in path)
    async with client.post(url, data=body) as answer:
        received = await answer.read()
    while not records:
        proxy.gateway.records.flush()
        await asyncio.sleep(0)
    proxy.telemetry.sinks.pop()
    return answer.status, received, records[0]


async def replay(records):
    """Each host's recordings go through a proxy whose upstream is that provider."""
    findings, upstream, by_provider = Findings(), await Provider().start(), defaultdict(list)
    for record in records:
        by_provider[dollars.provider_of(record)].append(record)
    for provider, own_records in by_provider.items():
        with tempfile.TemporaryDirectory() as folder:
            # A few recordings are background responses, which pass only where they are listed.
            config = proxy_config(
                upstream.url, folder, provider=provider, pass_through=["POST /v1/responses"]
            )
            async with service.running(config) as proxy, aiohttp.ClientSession() as client:
                for record in own_records:
                    upstream.received.clear()
                    headers = {"Content-Type": record["response_content_type"]}
                    upstream.default = reply(record["response_body"].encode(), record["status"], headers)
                    sent = json.dumps(record["request"]).encode()
                    status, received, metered = await send(client, proxy, sent, our_path(record))
                    _compare(findings, record, sent, upstream.received, (status, received), metered)
    await upstream.stop()
    return findings


def _compare(findings, record, sent, forwarded, answer, metered):
    name = f"{record['id']} {record['api']} {record['host']} {record['model']}"
    asked_for_usage = bool(forwarded) and forwarded[0].raw != sent
    options = {"stream_options": None}
    expected = record["request"] | options
    if asked_for_usage and "max_tokens" in forwarded[0].body:  # some hosts read a cap under this name alone
        expected.setdefault("max_tokens", expected.get("max_completion_tokens"))
    if not forwarded or (asked_for_usage and forwarded[0].body | options != expected):
        findings.changed_requests.append(name)
    recorded = record["response_body"].encode()
    if answer != (record["status"], recorded):
        is_withheld = asked_for_usage and answer == (record["status"], _without_usage_events(recorded))
        (findings.withheld_usage if is_withheld else findings.changed_replies).append(name)
    findings.note_charge(name, record, metered)


def _without_usage_events(stream):
    events = re.split(rb"(?<=\n\n)", stream)
    return b"".join(e for e in events if not (re.search(rb'"choices": ?\[\]', e) and b"prompt_tokens" in e))


def _usage_difference(billed, metered):
    if not metered.spend:
        return f"not charged ({metered.outcome})"
    usage = metered.spend.usage
    cached = min(
        billed["cached_read_tokens"], billed["input_tokens"]
    )  # one host reports more than the prompt
    expected = (billed["input_tokens"], cached, billed["cache_write_tokens"], billed["output_tokens"])
    got = (usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens)
    how = "estimated" if metered.spend.estimated else "metered"
    return (
        None
        if got == expected and not metered.spend.estimated
        else f"billed {expected}, {how} {got} (input, read, write, output)"
    )


def main():
    from bench import clouds, media  # they build on this module

    os.environ.setdefault("HF_HUB_OFFLINE", "1")  # no charge depends on open models' tokenizers
    logging.disable(logging.WARNING)
    findings = asyncio.run(replay(recordings.load()))
    if not findings.records:
        sys.exit(f"No recordings in {recordings.FOLDER}. Set TOKENWEIR_RECORDINGS to their folder.")
    report(findings)
    passes = findings.passes
    if records := clouds.load():
        print("\nBedrock's and Vertex's own APIs")
        report(findings := asyncio.run(clouds.replay_all(records)))
        passes &= findings.passes
    if records := media.load():
        print("\nImages, audio, rerank and realtime")
        media.report(results := asyncio.run(media.replay(records)))
        passes &= media.passes(results)
    sys.exit(not passes)


def report(findings):
    print(f"{findings.records} recordings: {dict(findings.outcomes)}")
    print(f"Tokens equal the bill for {findings.matching_share:.2%} of the {findings.with_usage} with usage.")
    for title, names in (
        (
            "Requests that changed, apart from stream_options and a second name for the cap",
            findings.changed_requests,
        ),
        ("Replies that changed", findings.changed_replies),
        (
            "Streams whose usage event was withheld, because only the proxy asked for it",
            findings.withheld_usage,
        ),
        ("Successful calls with no charge", findings.free_calls),
        ("Usage that differs", findings.wrong_usage),
    ):
        print(f"{title}: {len(names)}", *names, sep="\n  ")
    _report_dollars(findings)


def _report_dollars(findings):
    by_kind = defaultdict(list)
    for verdict in findings.verdicts.values():
        by_kind[verdict.kind].append(verdict)
    print(f"Dollars:\n{'calls':>7} {'charged':>12} {'reference':>12}")
    for kind in sorted(by_kind, key=lambda kind: (kind not in dollars.AGREEMENTS, -len(by_kind[kind]))):
        charged_usd = sum(verdict.charged_usd for verdict in by_kind[kind])
        reference_usd = sum(verdict.reference_usd for verdict in by_kind[kind])
        amounts = (
            f"{'-':>12} {'-':>12}"
            if kind == dollars.UNPRICED
            else f"{charged_usd:12.6f} {reference_usd:12.6f}"
        )
        print(f"{len(by_kind[kind]):7} {amounts}  {'differs: ' * (kind not in dollars.AGREEMENTS)}{kind}")
    print(f"Charges that differ for no known reason: {len(findings.wrong_dollars)}")
    for name, verdict in findings.wrong_dollars.items():
        print(f"  {name}: ${verdict.charged_usd:f}, against ${verdict.reference_usd:f}")


if __name__ == "__main__":
    main()
