import json
import os
import pty
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from tests.support.tokenizers import SMOL, TEXTS, counter_for, folder_with
from tokenweir.cli.compare import compare
from tokenweir.cli.count import count
from tokenweir.errors import ConfigError

REQUEST = json.dumps({"model": "gpt-4o", "messages": [{"role": "user", "content": "hello world"}]})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOKENWEIR_CONFIG", raising=False)
    app = typer.Typer()
    app.command()(count)
    app.command()(compare)
    return lambda *words, given="": CliRunner().invoke(app, words, input=given, catch_exceptions=False)


def report(result):
    return json.loads(result.stdout)


def test_tokens_cost_and_share(run):
    counted = report(run("count", "-m", "gpt-4o", "--json", given="hello world"))
    assert (counted["tokens"], counted["tokenizer"], counted["estimated"]) == (2, "o200k_base", False)
    assert (counted["cost_usd"], counted["window_share"]) == ("0.000005", 2 / 128_000)


def test_the_text_is_counted_as_it_is_but_for_a_byte_order_mark(run, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfa\r\nb \n")
    pieces = report(run("count", "-m", "gpt-4o", "--show", "--json", "a.txt"))["pieces"]
    assert [piece["text"] for piece in pieces] == ["a", "\r\n", "b", " \n"]


def test_several_files_are_summed(run, tmp_path):
    (tmp_path / "a.txt").write_text("hello world")
    counted = report(run("count", "-m", "gpt-4o", "--json", "a.txt", "-", given="hello"))
    assert (counted["tokens"], [each["tokens"] for each in counted["files"]]) == (3, [2, 1])


def test_a_tokenizer_can_stand_for_a_model(run, tmp_path):
    for name in ("cl100k_base", SMOL, str(folder_with(tmp_path / "Own"))):
        counted = report(run("count", "-m", name, "--json", given=TEXTS["thai"]))
        assert (counted["tokenizer"], counted["tokens"]) == (
            name,
            counter_for(name).count_text(TEXTS["thai"]),
        )


def test_a_piped_split_is_plain_and_cannot_drive_the_terminal(run):
    shown = run("count", "-m", "gpt-4", "--show", given="hello world\x1b").stdout
    assert [line.split() for line in shown.splitlines()[1:4]] == [
        ["15339", "hello"],
        ["1917", "·world"],
        ["215", r"\x1b"],
    ]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_colour_unless_it_declines(tmp_path, no_color):
    ours, theirs = pty.openpty()
    script = "import typer, tokenweir.cli.count as c; typer.run(c.count)"
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm-256color"}
    command = [sys.executable, "-c", script, "-m", "gpt-4", "--show"]
    subprocess.run(command, input=b"hello world", stdout=theirs, env=environment, cwd=tmp_path, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        shown = terminal.read(4096).decode()
    assert "·world" in shown
    assert "1917" in shown
    assert ("\x1b[" in shown) == (not no_color)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "never-heard-of"])
def test_an_estimate_says_so_and_shows_no_split(run, model):
    shown = run("count", "-m", model, "--show", given="hello").stdout
    assert "no split" in shown
    assert "(an estimate)" in shown
    assert report(run("count", "-m", model, "--show", "--json", given="hello"))["pieces"] is None


def test_ids_decode_to_the_text(run):
    assert run("count", "-m", "gpt-4", "--decode", given="[15339, 1917]\n").stdout == "hello world"


def test_a_request_is_counted_with_its_framing(run):
    counted = report(run("count", "--request", "--json", given=REQUEST))
    assert (counted["tokens"], counted["api"], counted["breakdown"]["messages"]) == (9, "openai_chat", 9)
    assert report(run("count", "--request", "--json", "-m", SMOL, given=REQUEST))["tokens"] == 32


def test_a_request_over_the_window_is_still_counted_whole(run):
    counted = report(
        run("count", "--request", "--json", "-m", "gpt-4", given=REQUEST.replace("hello", "a " * 9000))
    )
    assert counted["tokens"] > 9000
    assert counted["window_share"] > 1


@pytest.mark.parametrize(
    ("words", "given", "message"),
    [
        ("count", "a", "name a model"),
        ("count -m gpt-4o missing.txt", "", "cannot read missing.txt"),
        ("count -m gpt-4o", "é".encode("utf-16"), "not UTF-8"),
        ("count --request", "{", "not valid JSON"),
        ("count --request", "\n", "It is empty"),
        ("count --request", f"```json\n{REQUEST}\n```", "Remove the ``` lines"),
        ("count --request", f"// a test\n{REQUEST}", "no comments"),
        ("count --request", '{"model": "gpt-4o",\n}', "no comma before"),
        ("count --request", '{"contents": []}', "names no model"),
        ("count --request -m gpt-4o", "{}", "has no messages"),
        ("count --api soap", REQUEST, "there is no API soap"),
        ("count --api openai_responses", REQUEST, "looks like openai_chat"),
        ("count --request --show", REQUEST, "don't go together"),
        ("count -m gpt-4 --decode", "1 -2", "-2 is not one"),
        ("count -m gpt-4 --decode", "999999", "999999 is not one"),
        ("compare --vocab -m gpt-4o", "", "two models"),
    ],
)
def test_mistakes_are_named(run, words, given, message):
    with pytest.raises(ConfigError, match=message):
        run(*words.split(), given=given)


def test_the_premium_is_over_the_first_text_on_the_same_model(run):
    texts = ["-t", TEXTS["english"], "-t", TEXTS["thai"]]
    english, thai, _, old_thai = report(run("compare", "-m", "gpt-4o,gpt-4", *texts, "--json"))["results"]
    assert thai["premium"] == pytest.approx(thai["tokens"] / english["tokens"] - 1, abs=1e-4)
    assert english["premium"] == 0 < thai["premium"] < old_thai["premium"]
    assert (english["words"], thai["words"], thai["tokens_per_word"]) == (13, None, None)


def test_the_configured_models_are_the_default(run, tmp_path):
    (tmp_path / "tokenweir.yaml").write_text(
        "models: {prod: {base_model: gpt-4o}, 'x-*': {context_window: 9}}"
    )
    [row] = report(run("compare", "--json", given=""))["results"]
    assert (row["model"], row["tokens"], row["premium"]) == ("prod", 0, None)


def test_two_vocabularies(run):
    shown = run("compare", "--vocab", "-m", "gpt-4o", "-m", "gpt-4").stdout
    assert "199,998" in shown
    assert "Longest only in cl100k_base" in shown


def test_a_tokenizer_that_is_named_must_load(run):
    with pytest.raises(ConfigError, match="hf:nobody/nothing could not be loaded"):
        run("count", "-m", "hf:nobody/nothing", given="hello")


def test_output_is_utf_8_whatever_the_locale():
    command = [sys.executable, "-m", "tokenweir", "count", "-m", "gpt-4o", "--show"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    shown = subprocess.run(command, input="水".encode(), env=environment, capture_output=True, check=True)
    assert "水" in shown.stdout.decode()
