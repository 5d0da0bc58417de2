"""The walk-through, run as its reader would run it."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import text_of
from tests.support.programs import free_port, require_program

READING_TIME = "\nsleep 1\n"  # between two blocks, as the history and `date` go by whole seconds


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page)


def without_dates(text):
    return re.sub(r"\d{4}-\d\d-\d\d", "DATE", text)


def run_script(script, folder):
    """What it prints. Its servers are stopped even if it fails halfway."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("TOKENWEIR_CONFIG", None)
    printed = folder / "printed.txt"
    with printed.open("wb") as output:
        options = {"stdout": output, "stderr": output, "cwd": folder, "env": environment}
        shell = subprocess.Popen(["bash", "-e", "-c", script], start_new_session=True, **options)
    try:
        assert shell.wait(240) == 0, printed.read_text()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    return printed.read_text()


def test_each_step_prints_what_the_page_shows(tmp_path):
    require_program("curl")
    ports = {"8787": free_port(), "8788": free_port(), "8789": free_port()}
    page = text_of("getting-started.md")
    page = page.replace("tokenweir serve", "tokenweir serve --port 8787 --admin-port 8788")
    page = re.sub(r"\b878[789]\b", lambda port: str(ports[port[0]]), page)
    [configuration] = blocks(page, "yaml")
    (tmp_path / "tokenweir.yaml").write_text(configuration)

    printed = without_dates(run_script(READING_TIME.join(blocks(page, "sh")), tmp_path))

    shown = without_dates("".join(blocks(page, "text"))).splitlines()
    assert len(shown) > 15
    assert [line for line in shown if line not in printed] == [], printed
    assert "warning" not in printed
