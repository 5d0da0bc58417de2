"""`tokenweir compare`: texts across models, or two vocabularies."""

from datetime import UTC, datetime
from pathlib import Path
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
from tokenweir.cli.token_tools import progress, shown_cost, shown_share, visible
from tokenweir.errors import ConfigError

if TYPE_CHECKING:
    from tokenweir.config import Config
    from tokenweir.inspection.compare import Row

_USUAL_MODELS = ("gpt-4o", "gpt-4", "claude-sonnet-4-5", "gemini-2.5-flash")
_LONGEST_SHOWN = 5
_LONGEST_SHOWN_CHARS = 48


def compare(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE", help="UTF-8 files. Default: standard input.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            "-m",
            help="A model or tokenizer; repeat it. Default: those configured, or four common ones.",
        ),
    ] = None,
    texts: Annotated[
        list[str] | None, typer.Option("--text", "-t", help="A text to compare, after the files; repeat it.")
    ] = None,
    vocab: Annotated[
        bool, typer.Option("--vocab", help="Compare the vocabularies of two models, in place of texts.")
    ] = False,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show what texts cost on each model, and the premium of each over the first text."""
    from tokenweir.catalog.entries import is_glob
    from tokenweir.inspection.compare import compare as compare_texts

    loaded = read_config(config, MODEL_SECTIONS)
    names = [name.strip() for given in models or [] for name in given.split(",") if name.strip()]
    if vocab:
        if len(names) != 2 or files or texts:
            raise ConfigError("--vocab takes two models and no text, as in --vocab -m gpt-4o -m gpt-4.")
        _compare_vocabularies(loaded, names, as_json)
        return
    named = token_tools.read_texts(files) if files or not texts else []
    named += [(_shortened(text, 24), text) for text in texts or []]
    names = names or [name for name in loaded.models if not is_glob(name)] or list(_USUAL_MODELS)
    chosen = token_tools.load_models(loaded, names)
    with progress("Counting"):
        rows = compare_texts(named, chosen, datetime.now(UTC))
    if as_json:
        print_json({"results": rows})
    else:
        _print_rows(rows, len(named))


def _print_rows(rows: list["Row"], text_count: int) -> None:
    cells = [
        (
            row["model"],
            row["text"],
            f"{'~' * row['estimated']}{row['tokens']:,}",
            "-" if row["tokens_per_word"] is None else f"{row['tokens_per_word']:.2f}",
            shown_cost(row["cost_usd"]),
            shown_share(row["window_share"]),
            "-" if row["premium"] is None or at % text_count == 0 else f"{row['premium']:+.0%}",
        )
        for at, row in enumerate(rows)
    ]
    print_table(("Model", "Text", "Tokens", "Per word", "Input cost", "Window", "Premium"), cells)
    if any(row["estimated"] for row in rows):
        print("~ marks an estimate.")


def _compare_vocabularies(config: "Config", names: list[str], as_json: bool) -> None:
    from tokenweir.inspection.overlap import overlap

    (_, first), (_, second) = token_tools.load_models(config, names)
    with progress("Comparing the vocabularies"):
        report = overlap(first, second)
    if as_json:
        print_json(report)
        return
    sides = report["vocabularies"]
    print(f"{report['shared']:,} entries are shared: {report['jaccard']:.1%} of all that either has.\n")
    rows = [(side["tokenizer"], f"{side['entries']:,}", f"{side['shared_share']:.1%}") for side in sides]
    print_table(("Tokenizer", "Entries", "Shared"), rows)
    for side in sides:
        longest = side["longest_unshared"][:_LONGEST_SHOWN] + side["longest_unshared_words"][:_LONGEST_SHOWN]
        if longest:
            print(f"\nLongest only in {printable(side['tokenizer'])}: of any kind, then words")
            entries = [
                (len(each), _shortened(visible(each), _LONGEST_SHOWN_CHARS))
                for each in dict.fromkeys(longest)
            ]
            print_table(("Characters", "Entry"), entries)


def _shortened(text: str, max_chars: int) -> str:
    return text if len(text) <= max_chars else f"{text[: max_chars - 1]}…"
