"""The six processes, and the ways in which each can fail."""

import contextlib
import json
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil

from bench.faults.target import USD_PER_MILLION
from tests.history.postgres_server import postgres_server
from tests.support import redis_servers
from tests.support.programs import ROOT, free_port, running

MODELS = {
    "gpt-4o": "openai",
    "text-embedding-3-small": "openai",
    "claude-sonnet-4-5": "anthropic",
    "gemini-2.5-flash": "gemini",
}
# Each call is a session of its own, so this budget's members are the ledger's charges, call by call.
CALLS_BUDGET = {"name": "calls", "usd": 10, "per": "total", "each": "session"}
TEAM_BUDGET = {"name": "team", "usd": 1000, "per": "total"}


def key_of(team):
    return f"tw-{team}-key-0123456789"


class Program:
    """A server that can be started again, with `process` and `start` as Redis and PostgreSQL have them."""

    def __init__(self, stack, command, url, ready_url, log_path, **options):
        self.url = url
        self.process = None
        self._stack = stack
        self._run = lambda: running(command, ready_url, log_path, **options)
        self.start()

    def start(self):
        self.process = self._stack.enter_context(self._run())


def _processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]


def kill(server):
    processes = _processes(server)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
    psutil.wait_procs(processes[1:], timeout=5)


def stop(server):
    """Asks it to end, as a supervisor would. PostgreSQL's SIGTERM would wait for its clients to leave."""
    is_postgres = hasattr(server, "new_database")
    server.process.send_signal(signal.SIGINT if is_postgres else signal.SIGTERM)
    server.process.wait()


@contextlib.contextmanager
def frozen(server):
    with contextlib.ExitStack() as thaws:
        for process in _processes(server):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()
                thaws.callback(process.resume)
        yield


@dataclass
class Rig:
    redis: object
    postgres: object
    targets: list[Program]
    replicas: list[Program]  # the first refuses calls while the store is down, and the second allows them
    admin_url: str
    bill_paths: list[Path]


def _settings(teams, targets):
    upstreams = {
        f"{api}-{number}": {
            "api": api,
            "base_url": target.url + "/v1" * (api == "openai"),
            "api_key": "none",
            "discover_window": False,
            "first_byte_timeout_seconds": 2,
            "silence_timeout_seconds": 4,
        }
        for api in set(MODELS.values())
        for number, target in enumerate(targets)
    }
    models = {
        name: {
            "usd_per_million_tokens": USD_PER_MILLION,
            "routing": "spread",
            "targets": [{"upstream": f"{api}-{number}"} for number in range(len(targets))],
        }
        for name, api in MODELS.items()
    }
    teams = {team: {"keys": [key_of(team)], "budgets": [CALLS_BUDGET, TEAM_BUDGET]} for team in teams}
    return {"listen": {"drain_seconds": 2}, "upstreams": upstreams, "models": models, "teams": teams}


@contextlib.contextmanager
def started(folder, teams):
    with contextlib.ExitStack() as stack:
        redis = stack.enter_context(redis_servers.standalone(folder))
        postgres = stack.enter_context(postgres_server())
        bill_paths, targets, replicas = [folder / f"bills-{number}" for number in range(2)], [], []
        for path in bill_paths:
            url = f"http://127.0.0.1:{(port := free_port())}"
            command = [sys.executable, "-m", "bench.faults.target", port, path]
            targets.append(Program(stack, command, url, url, path.with_suffix(".log"), cwd=ROOT))
        settings = _settings(teams, targets) | {"history": {"url": postgres.new_database()}}
        for on_failure in ("refuse", "allow"):
            path, port, admin_port = folder / f"{on_failure}.yaml", free_port(), free_port()
            store = {"url": redis.url, "on_failure": on_failure, "spool_dir": f"{on_failure}-spool"}
            path.write_text(json.dumps(settings | {"store": store}))
            command = [sys.executable, "-m", "tokenweir", "serve", "-c", path]
            command += ["--port", port, "--admin-port", admin_port]
            url, admin_url = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{admin_port}"
            log_path = path.with_suffix(".log")
            replicas.append(Program(stack, command, url, f"{admin_url}/healthz", log_path, cwd=folder))
        yield Rig(redis, postgres, targets, replicas, admin_url, bill_paths)
