"""`tokenweir count`: the tokens, cost and share of the window of a text or a request."""

import itertools
import os
import re
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from tokenweir.cli.token_tools import progress, shown_cost, shown_share, visible
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.config import Config
    from tokenweir.inspection.split import Piece

Report = dict[str, Any]

_BACKGROUNDS = ("#b8e0ff", "#ffe2a8", "#c6efc0", "#f8c8dc", "#dcd0ff")
_JSON_SLIPS = (
    (rb"\A\s*\Z", "It is empty."),
    (rb"\A\s*```", "Remove the ``` lines that came with the pasted text."),
    (rb"(?m)^[ \t]*(?://|#)", "JSON has no comments; remove them."),
    (rb",[ \t\r]*\n\s*[}\]]|,[ \t]*[}\]]\s*\Z", "JSON allows no comma before a closing bracket."),
)


def count(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="UTF-8 files. Default: standard input.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", help="A model, or a tokenizer: o200k_base, hf:OWNER/NAME or a folder."),
    ] = None,
    request: Annotated[
        bool, typer.Option("--request", help="Count a JSON request body as it would be billed.")
    ] = False,
    api: Annotated[
        str | None,
        typer.Option(help="The request's API, such as openai_chat or anthropic_messages. Default: guessed."),
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Print the text's tokens with their ids.")] = False,
    decode: Annotated[bool, typer.Option("--decode", help="Read token ids, and print their text.")] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count a text exactly as it is, or with --request a whole request body.

    A request's own `model` is used unless --model names one.
    """
    request = request or api is not None
    if request + show + decode > 1:
        raise ConfigError("--request, --show and --decode don't go together. Choose one.")
    if model is None and not request:
        raise ConfigError("name a model, as in --model gpt-4o.")
    loaded, texts = read_config(config, MODEL_SECTIONS), token_tools.read_texts(files)
    if model is None or request:
        reports = _count_requests(loaded, texts, model, api)
    elif decode:
        _decode(loaded, " ".join(text for _, text in texts), model, as_json)
        return
    else:
        reports = _count_texts(loaded, texts, model, show)
    if as_json:
        print_json(reports[0] if len(reports) == 1 else _summed(reports))
    else:
        _print_reports(reports)


def _count_texts(config: "Config", texts: list[tuple[str, str]], name: str, show: bool) -> list[Report]:
    from tokenweir.inspection.compare import measure
    from tokenweir.inspection.split import split

    [(model, counter)] = token_tools.load_models(config, [name])
    reports = []
    for file, text in texts:
        with progress(f"Counting {file}"):
            report: Report = {
                "file": file,
                **measure(model, counter, counter.count_text(text), datetime.now(UTC)),
            }
            if show:
                report["pieces"] = pieces = None if counter.is_estimate else split(counter, text)
                report["lossless"] = None if pieces is None else "".join(p["text"] for p in pieces) == text
        reports.append(report)
    return reports


def _count_requests(
    config: "Config", texts: list[tuple[str, str]], name: str | None, api: str | None
) -> list[Report]:
    from tokenweir.apis import APIS
    from tokenweir.inspection.compare import measure
    from tokenweir.planning.planner import Planner
    from tokenweir.planning.request import RawRequest

    planner = Planner(token_tools.with_tokenizers_as_models(config, [name] if name else []))
    team = config.team_defaults.model_copy(update={"overflow": "reject"})
    reports = []
    for file, text in texts:
        api_name = _api_of(file, text.encode(), name, api)
        with progress(f"Counting {file}"):
            plan, _ = planner.plan(
                planner.parse(RawRequest(APIS[api_name], text.encode(), team, path_model=name))
            )
        token_tools.check_tokenizer(plan.model, planner.counters)
        counted = plan.received
        report = measure(plan.model, planner.counters.counter(plan.model), counted.tokens, datetime.now(UTC))
        details = {
            "exact": counted.exact,
            "estimated": not counted.exact,
            "margin_tokens": counted.margin_tokens,
        }
        reports.append({"file": file, "api": api_name, **report, **details, "breakdown": plan.breakdown})
    return reports


def _api_of(file: str, raw: bytes, name: str | None, api: str | None) -> str:
    from tokenweir.apis import APIS, full_name
    from tokenweir.apis.fields import as_text
    from tokenweir.errors import Refusal
    from tokenweir.inspection.request_shape import guess_api
    from tokenweir.jsoncodec import parse_request

    try:
        body = parse_request(raw)
    except Refusal as refusal:
        raise ConfigError(f"{printable(file)}: {refusal.message}{_json_advice(raw)}") from None
    name = name or as_text(body.get("model"))
    if not name:
        raise ConfigError(f"{printable(file)} names no model. Give one with --model.")
    api = full_name(api) if api else guess_api(body, name)
    if api is None or api not in APIS:
        problem = f"there is no API {api}" if api else f"{file} has no messages, input, contents or prompt"
        raise ConfigError(f"{printable(problem)}. --api takes one of {', '.join(APIS)}.")
    if APIS[api].conversation_field not in body and guess_api(body, name) not in (api, None):
        raise ConfigError(f"{printable(file)} looks like {guess_api(body, name)}, not {api}. Check --api.")
    return api


def _json_advice(raw: bytes) -> str:
    """What the parser's message leaves to guesswork, for the usual slips in a pasted body."""
    return next((f" {advice}" for slip, advice in _JSON_SLIPS if re.search(slip, raw)), "")


def _decode(config: "Config", text: str, name: str, as_json: bool) -> None:
    from tokenweir.inspection.split import decode

    [(model, counter)] = token_tools.load_models(config, [name])
    words = re.findall(r"[^\s,\[\]]+", text)
    if strays := [word for word in words if not word.isdecimal()]:
        raise ConfigError(f"--decode reads whole numbers, and {printable(strays[0][:40])} is not one.")
    try:
        decoded = decode(counter, [int(word) for word in words])
    except ValueError as error:
        raise ConfigError(f"{error}.") from None
    if as_json:
        print_json({"model": model.name, "tokenizer": counter.name, "tokens": len(words), "text": decoded})
    elif sys.stdout.isatty():
        print("\n".join(map(printable, decoded.split("\n"))))
    else:
        sys.stdout.buffer.write(decoded.encode())


def _summed(reports: list[Report]) -> Report:
    tokenizers = {report["tokenizer"] for report in reports}
    return {
        "tokens": sum(report["tokens"] for report in reports),
        "tokenizer": tokenizers.pop() if len(tokenizers) == 1 else None,
        "files": reports,
    }


def _print_reports(reports: list[Report]) -> None:
    for report in reports:
        if "pieces" in report:
            _print_split(report)
    if len(reports) == 1:
        _print_one(reports[0])
        return
    rows = [
        (
            report["file"],
            f"{'~' * report['estimated']}{report['tokens']:,}",
            shown_cost(report["cost_usd"]),
            shown_share(report["window_share"]),
            report["tokenizer"],
        )
        for report in reports
    ]
    total = ("total", f"{_summed(reports)['tokens']:,}", "", "", "")
    print_table(("File", "Tokens", "Input cost", "Window", "Tokenizer"), [*rows, total])
    if any(report["estimated"] for report in reports):
        print("~ marks an estimate.")


def _print_one(report: Report) -> None:
    margin = f", with a margin of {report['margin_tokens']:,}" if report.get("margin_tokens") else ""
    lines = {"Tokens": f"{report['tokens']:,}" + (f" (an estimate{margin})" if report["estimated"] else "")}
    if "breakdown" in report:
        lines["Of which"] = ", ".join(
            f"{kind} {size:,}" for kind, size in report["breakdown"].items() if size
        )
        lines["API"] = report["api"]
    lines |= {"Model": report["model"], "Tokenizer": report["tokenizer"]}
    if report["cost_usd"] is not None:
        lines["Input cost"] = shown_cost(report["cost_usd"])
    if report["window_tokens"]:
        lines["Window"] = f"{shown_share(report['window_share'])} of {report['window_tokens']:,}"
    for label, value in lines.items():
        print(f"{label:<12}{printable(value)}")


def _print_split(report: Report) -> None:
    if report["pieces"] is None:
        print(printable(f"{report['model']} is estimated, so there is no split to show."))
    elif sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        _print_coloured(report["pieces"])
    else:
        print_table(("Ids", "Text"), [(_ids(piece), visible(piece["text"])) for piece in report["pieces"]])
    if report["lossless"] is False:
        print("This tokenizer changes the text. The pieces are what the model sees.")
    print()


def _print_coloured(pieces: list["Piece"]) -> None:
    """Lines of tokens, each with its ids under it."""
    from rich.console import Console
    from rich.text import Text

    console = Console()
    words, numbers = Text(), Text(style="dim")
    for piece, background in zip(pieces, itertools.cycle(_BACKGROUNDS)):
        word, ids = Text(visible(piece["text"]), f"#000000 on {background}"), _ids(piece)
        width = max(word.cell_len, len(ids)) + 1
        if words and (numbers.cell_len + width > console.width or words.plain.rstrip().endswith("↵")):
            console.print(words, numbers, sep="\n")
            words, numbers = Text(), Text(style="dim")
        words.append(word).append(" " * (width - word.cell_len))
        numbers.append(ids.ljust(width))
    console.print(words, numbers, sep="\n")


def _ids(piece: "Piece") -> str:
    return ",".join(map(str, piece["ids"]))
