"""`tokenweir probe`: which tokenizer a server really uses."""

import os
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from tokenweir.cli import token_tools
from tokenweir.cli.terminal import (
    MODEL_SECTIONS,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    read_config,
)
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.catalog import Model
    from tokenweir.config import Config
    from tokenweir.inspection.fingerprint import Fingerprint
    from tokenweir.inspection.probe import Ceiling, Finding

_OPENAI_REASONING_CAP = 16  # these models refuse a smaller one


def probe(
    base_url: Annotated[
        str, typer.Option(metavar="URL", help="The server's OpenAI-style API, with its /v1.")
    ],
    model: Annotated[str, typer.Option("--model", "-m", help="The model, as the server names it.")],
    expect: Annotated[
        str | None, typer.Option(metavar="NAME", help="Exit 1 unless it has this tokenizer, or this model's.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="State the most it can cost; send nothing.")
    ] = False,
    timeout: Annotated[float, typer.Option(min=0.1, metavar="SECONDS", help="For each request.")] = 120,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Identify a server's tokenizer from its bills for a few tiny requests.

    The key is read from OPENAI_API_KEY. Exits 1 if --expect is not met, and 2 if the server can't be probed.
    """
    import asyncio

    from tokenweir.cli.probe_client import ProbeClient
    from tokenweir.inspection import probe as probing

    if not base_url.lower().startswith(("http://", "https://")):
        raise ConfigError("--base-url must start with http:// or https://.")
    loaded = read_config(config, MODEL_SECTIONS)
    served = _served_model(loaded, base_url, model)
    known = _Fingerprints(loaded)
    expected = known.add_expected(expect) if expect else None
    output_cap = _OPENAI_REASONING_CAP if served.reasoning and served.provider in ("openai", "azure") else 1
    ceiling = probing.ceiling(served, output_cap, datetime.now(UTC))
    token_tools.warn(_cost_statement(ceiling, probing.FRAMING_ALLOWANCE_TOKENS))
    if dry_run:
        if as_json:
            print_json({"model": model, "tokenizer": None, **ceiling})
        return
    client = ProbeClient(base_url, os.environ.get("OPENAI_API_KEY", "").strip(), model, output_cap, timeout)
    billed = asyncio.run(client.bills(probing.messages()))
    finding = known.identify(served, billed)
    is_expected = expected in (finding["tokenizer"], *finding["also_matches"]) if expected else None
    if as_json:
        spent = {"billed_input_tokens": sum(billed), "expected": expected, "as_expected": is_expected}
        print_json({"model": model, **finding, **ceiling, **spent})
    else:
        _print_finding(model, finding)
    if is_expected is False:
        token_tools.warn(f"Expected {expected}, but found {finding['tokenizer'] or 'an unknown tokenizer'}.")
        raise typer.Exit(1)


class _Fingerprints:
    """The configured tokenizers come first, so that a match is spelt as in the configuration."""

    def __init__(self, config: "Config") -> None:
        from tokenweir.counting.counters import Counters
        from tokenweir.inspection.fingerprint import well_known

        self._config = config
        self._counters = Counters(config.limits)
        self._shipped = well_known()
        self._known: dict[str, Fingerprint] = {}
        for settings in config.models.values():
            self._add(settings.tokenizer)

    def add_expected(self, name: str) -> str:
        """The tokenizer that `name` is or has."""
        from tokenweir.catalog import Catalog

        tokenizer = Catalog(token_tools.with_tokenizers_as_models(self._config, [name])).model(name).tokenizer
        if tokenizer is None or not self._add(tokenizer):
            raise ConfigError(
                f"--expect needs a vocabulary to compare with, and {printable(name)} has none here."
            )
        return tokenizer

    def identify(self, model: "Model", billed: list[int]) -> "Finding":
        from tokenweir.inspection.probe import identify

        finding = identify(model.name, billed, self._known | self._shipped)
        # The catalogue's tokenizer for the name may need a download, so it is tried last.
        if finding["tokenizer"] is None and self._add(model.tokenizer):
            return identify(model.name, billed, self._known | self._shipped)
        return finding

    def _add(self, name: str | None) -> bool:
        from tokenweir.catalog import Model
        from tokenweir.inspection.fingerprint import fingerprint_of

        if name in self._shipped:
            self._known[name] = self._shipped[name]
        elif name not in (None, "claude", "gemini"):
            with token_tools.progress(f"Loading {name}"):
                counter = self._counters.counter(Model("", tokenizer=name))
            if not counter.is_estimate:
                self._known[counter.name] = fingerprint_of(counter.count_text)
        return name in self._known


def _served_model(config: "Config", base_url: str, name: str) -> "Model":
    """The model with the prices of the host at `base_url`."""
    from tokenweir.catalog import Catalog
    from tokenweir.config import Upstream

    upstreams = {"probed": Upstream.model_construct(api="openai", base_url=base_url)}
    for upstream in config.upstreams.values():
        if upstream.base_url.rstrip("/") == base_url.rstrip("/"):
            upstreams["probed"] = upstream
    return Catalog(config.model_copy(update={"upstreams": config.upstreams | upstreams})).model(
        name, "probed"
    )


def _cost_statement(ceiling: "Ceiling", framing_tokens: int) -> str:
    price = f"${ceiling['max_cost_usd']}" if ceiling["max_cost_usd"] else "no price is known"
    return (
        f"{ceiling['requests']} requests, which cost at most {ceiling['max_input_tokens']:,} input and "
        f"{ceiling['max_output_tokens']} output tokens ({price}), "
        f"if the server adds no more than {framing_tokens:,} to each."
    )


def _print_finding(model: str, finding: "Finding") -> None:
    nearest, samples = finding["candidates"][0], len(finding["evidence"])
    if finding["tokenizer"]:
        print(printable(f"{model} uses {finding['tokenizer']}: all {samples} samples match."))
    else:
        print(printable(f"The tokenizer of {model} is unknown: none matches every sample."))
        agreement = f"{nearest['matching_samples']} of {samples} match, {nearest['error']:.0%} off on average"
        print(printable(f"The nearest, as an estimate, is {finding['nearest']} ({agreement})."))
    if finding["also_matches"]:
        print(printable(f"These count the samples the same: {', '.join(finding['also_matches'])}."))
    if not finding["steady"]:
        print("The server billed one request two ways, so its framing or its model changes between calls.")
    print()
    rows = [(each["sample"], each["server_tokens"], each["nearest_tokens"]) for each in finding["evidence"]]
    print_table(("Sample", "Server", finding["nearest"]), rows)
    print(f"\nFor the configuration file:\n\n{finding['snippet']}\n{finding['note']}")
