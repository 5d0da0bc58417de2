import asyncio
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.files import DEPLOY, attempt, check_config, output
from tests.support import redis_servers
from tests.support.programs import ROOT, free_port, running
from tests.support.proxy import CLAUDE_HELLO, Proxy, eventually

CONFIG = ("--profile", "demo", "config", "--format", "json")
NO_VARIABLES = {"PATH": os.environ["PATH"]}


def copy_of_deploy(folder):
    """Without the developer's own secrets."""
    return shutil.copytree(DEPLOY, folder / "deploy", ignore=shutil.ignore_patterns("*.env", "helm"))


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = copy_of_deploy(tmp_path_factory.mktemp("compose"))
    output(str(folder / "make-env.sh"))
    return json.loads(output("docker-compose", *CONFIG, cwd=folder, env=NO_VARIABLES))["services"]


def on_host(service, path):
    """The file that a container sees at `path`."""
    (mount,) = [each for each in service["volumes"] if Path(path).is_relative_to(each["target"])]
    return Path(mount["source"]) / Path(path).relative_to(mount["target"])


def config_file(service):
    return on_host(service, service["environment"]["TOKENWEIR_CONFIG"])


@pytest.mark.parametrize("name", ["TOKENWEIR_ADMIN_TOKEN", "REDIS_PASSWORD", "GRAFANA_PASSWORD", "DEMO_KEY"])
def test_no_secret_has_a_default(tmp_path, name):
    folder = copy_of_deploy(tmp_path)
    output(str(folder / "make-env.sh"))
    result = attempt("docker-compose", *CONFIG, cwd=folder, env=NO_VARIABLES | {name: ""})
    assert result.returncode != 0
    assert f"{name} is missing a value: run ./make-env.sh" in result.stderr


def test_secrets_are_random_private_and_never_overwritten(tmp_path):
    folder = copy_of_deploy(tmp_path)
    output(str(folder / "make-env.sh"))
    written = (folder / ".env").read_text()
    assert len({line.partition("=")[2] for line in written.splitlines()}) == 5
    assert (folder / ".env").stat().st_mode & 0o077 == 0
    assert attempt(str(folder / "make-env.sh")).returncode == 1
    assert (folder / ".env").read_text() == written


def test_ports_are_published_on_loopback_alone(services):
    assert {port.get("host_ip") for each in services.values() for port in each.get("ports", [])} == {
        "127.0.0.1"
    }
    assert "ports" not in services["redis"] | services["postgres"]


@pytest.mark.parametrize("name", ["proxy", "demo-proxy"])
def test_the_configuration_is_valid_with_the_variables_of_its_service(services, name):
    assert check_config(config_file(services[name]), services[name]["environment"])["valid"]


def test_the_proxy_has_time_to_drain_and_keeps_its_spool(services):
    proxy = services["proxy"]
    config = yaml.safe_load(config_file(proxy).read_text())
    minutes, seconds = map(int, proxy["stop_grace_period"].removesuffix("s").split("m"))
    assert 60 * minutes + seconds > config["listen"]["drain_seconds"] + 10
    assert on_host(proxy, config["store"]["spool_dir"]).parts[0] == "spool"


@pytest.mark.parametrize("has_own_password", [True, False], ids=["new .env", "older .env"])
def test_the_history_is_in_postgres_and_on_a_volume(tmp_path, has_own_password):
    folder = copy_of_deploy(tmp_path)
    output(str(folder / "make-env.sh"))
    if not has_own_password:
        (folder / ".env").write_text(re.sub("POSTGRES_PASSWORD=.*", "", (folder / ".env").read_text()))
    services = json.loads(output("docker-compose", *CONFIG, cwd=folder, env=NO_VARIABLES))["services"]
    url, server = urlsplit(services["proxy"]["environment"]["HISTORY_URL"]), services["postgres"]
    user, password = (server["environment"][f"POSTGRES_{name}"] for name in ("USER", "PASSWORD"))
    assert (url.hostname, url.username, url.password, url.path) == ("postgres", user, password, f"/{user}")
    assert len(password) == 48
    assert yaml.safe_load(config_file(services["proxy"]).read_text())["history"]["url"] == "${HISTORY_URL}"
    assert on_host(server, "/var/lib/postgresql/data") == Path("history")


def test_the_image_has_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.search(r"'\.\[(.*)\]'", (DEPLOY / "Dockerfile").read_text())[1]
    assert set(installed.split(",")) == extras.keys() - {"dev"}


def test_the_files_that_prometheus_and_grafana_are_given_exist(services):
    prometheus, grafana = services["prometheus"], services["grafana"]
    assert on_host(prometheus, prometheus["command"][0].removeprefix("--config.file=")).is_file()
    assert on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()
    providers = yaml.safe_load(
        on_host(grafana, "/etc/grafana/provisioning/dashboards/tokenweir.yaml").read_text()
    )
    assert len(list(on_host(grafana, providers["providers"][0]["options"]["path"]).glob("*.json"))) == 3


async def test_the_demo_profile_runs_outside_containers(services, tmp_path, client):
    _, *options = services["redis"]["command"]
    password = services["redis"]["environment"]["REDISCLI_AUTH"]
    assert options[-2:] == ["--requirepass", password]
    with (
        redis_servers.standalone(tmp_path, *options[:-2], password=password) as redis,
        contextlib.ExitStack() as stack,
    ):
        proxy = Proxy(
            *await asyncio.to_thread(start_demo, services, redis.port, tmp_path, stack), client, None
        )
        await eventually(lambda: proxy.metric("cost_usd_total"), seconds=60)

        # The traffic is random, so each key and upstream is tried here.
        keys = services["demo-traffic"]["environment"]["TOKENWEIR_DEMO_KEYS"].split(",")
        calls = [
            proxy.post(CLAUDE_HELLO, "/v1/messages", key=keys[0]),
            *(proxy.post(key=key) for key in keys),
        ]
        assert [answer.status for answer in await asyncio.gather(*calls)] == [200] * 4
        assert list(redis.client.info("keyspace")) == ["db1"]


def start_demo(services, redis_port, folder, stack):
    """Run the demo's commands with loopback ports in place of their own, and return the proxy's URLs."""
    provider_port, port, admin_port = free_port(), free_port(), free_port()

    def local(text):
        text = text.replace("@redis:6379", f"@127.0.0.1:{redis_port}").replace(
            "/tmp/spool", f"{folder}/spool"
        )
        text = text.replace("demo-provider:9000", f"127.0.0.1:{provider_port}")
        return text.replace("demo-proxy:8787", f"127.0.0.1:{port}").replace("0.0.0.0", "127.0.0.1")

    def launch(name):
        service = services[name]
        words = service.get("entrypoint") or ["python", "-m", "tokenweir"]
        words = [str(provider_port) if word == "9000" else local(word) for word in words + service["command"]]
        variables = {key: local(value) for key, value in service.get("environment", {}).items()}
        return [sys.executable, *words[1:]], NO_VARIABLES | {"HF_HUB_OFFLINE": "1"} | variables

    def spawn(name):
        command, variables = launch(name)
        process = stack.enter_context(subprocess.Popen(command, env=variables, cwd=folder))
        stack.callback(process.kill)

    spawn("demo-provider")
    redis_servers.wait_until(lambda: is_listening(provider_port))
    (folder / "demo.yaml").write_text(local(config_file(services["demo-proxy"]).read_text()))
    command, variables = launch("demo-proxy")
    command += ["--config", "demo.yaml", "--port", port, "--admin-port", admin_port]
    admin_url = f"http://127.0.0.1:{admin_port}"
    stack.enter_context(
        running(command, f"{admin_url}/readyz", folder / "proxy.log", env=variables, cwd=folder)
    )
    spawn("demo-traffic")
    return f"http://127.0.0.1:{port}", admin_url


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
