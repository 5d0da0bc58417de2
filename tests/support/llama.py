"""Real llama.cpp servers that run SmolLM2 as `smol`. The fixtures give an address, without `/v1`."""

import contextlib
from types import SimpleNamespace

import pytest

from tests.support.programs import TOOLS, free_port, missing, require_program, running

TOKENIZER = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW_TOKENS = 512


@contextlib.contextmanager
def _server(weights, log_path, window_tokens=WINDOW_TOKENS, flags=()):
    program = require_program("llama-server")
    if not weights.exists():
        missing(weights.name)
    port = free_port()
    command = [program, "-m", weights, "-a", "smol", "-c", window_tokens, "-np", 1, "-t", 1]
    command += ["--host", "127.0.0.1", "--port", port, "--offline", *flags]
    url = f"http://127.0.0.1:{port}"
    with running(command, f"{url}/health", log_path) as process:
        yield SimpleNamespace(url=url, process=process)


def quick_server(log_path, window_tokens=WINDOW_TOKENS, flags=()):
    """Only the model's first layer: it counts and refuses the same, and takes a thirtieth of the time."""
    return _server(TOOLS / "smol-one-layer.gguf", log_path, window_tokens, flags)


@pytest.fixture(scope="session")
def llama_url(tmp_path_factory):
    with _server(TOOLS / "smol.gguf", tmp_path_factory.mktemp("llama") / "log") as server:
        yield server.url


@pytest.fixture(scope="session")
def quick_llama_url(tmp_path_factory):
    with quick_server(tmp_path_factory.mktemp("llama") / "log") as server:
        yield server.url
