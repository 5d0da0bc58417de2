import json
import re
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

from typer.testing import CliRunner

from tokenweir.cli import app

COMMAND = [sys.executable, "-m", "tokenweir", "demo"]


def test_the_tour_shows_three_calls_and_only_their_spend_then_ends(tmp_path):
    done = subprocess.run(COMMAND, capture_output=True, text=True, cwd=tmp_path, timeout=120, check=True)
    assert re.findall(r"^   (\d{3}) ", done.stdout, re.MULTILINE) == ["200", "200", "429"]
    assert "x-tokenweir-trimmed-messages" in done.stdout
    served, trimmed = re.findall(r"x-tokenweir-cost-usd: (\S+)", done.stdout)
    spend = dict(re.findall(r"^   (\S+) +\$(\S+) +of ", done.stdout, re.MULTILINE))
    assert spend == {"search": served, "support": trimmed, "interns": "0"}
    assert "sample data" in done.stdout
    assert done.stderr == ""
    assert list(tmp_path.iterdir()) == []


def get(url, key=""):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {key}"} if key else {})
    with urllib.request.urlopen(request, timeout=30) as reply:
        return reply.read().decode()


def test_with_stay_each_command_and_address_that_it_prints_shows_the_story_until_ctrl_c():
    with subprocess.Popen([*COMMAND, "--stay"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            printed = ""
            while "Console:" not in printed and (line := demo.stdout.readline()):
                printed += line
            config = re.search(r"export TOKENWEIR_CONFIG=(\S+)", printed)[1]
            explain, savings, usage, calls = (
                CliRunner().invoke(app, command.split(), env={"TOKENWEIR_CONFIG": config}).output
                for command in re.findall(r"^ +tokenweir (.+)", printed, re.MULTILINE)
            )
            view, key = re.search(r"own view: (\S+) +\(enter the key (\S+)\)", printed).groups()
            me = json.loads(get(f"{view}me", key))
            metrics = get(re.search(r"Console: (\S+)", printed)[1] + "metrics")
        finally:
            demo.send_signal(signal.SIGINT)
    after, before = re.search(r"helpdesk spent (\S+) in the last seven days, and (\S+)", printed).groups()
    assert f"Spend rose from {before} to {after}" in explain
    assert re.search(r"\$\S+ +(.+),", savings)[1] == "helpdesk: system_changed"
    assert re.search(r"^eu-west +(\d+)", usage, re.MULTILINE)[1] != "0"
    assert "budget_exhausted" in calls.splitlines()[1]
    assert (me["team"], me["reports"]) == ("helpdesk", True)
    assert 'tokenweir_upstream_available{model="chat",upstream="us-east"} 0' in metrics
    assert demo.returncode == 0
    assert not Path(config).exists()
