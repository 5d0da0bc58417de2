"""The manual's commands for the history's backup, on a real PostgreSQL."""

import re
import subprocess

from tests.explain.traffic import PERIODS, START
from tests.history.fixtures import charged_call, store
from tests.support.programs import ROOT, require_program
from tokenweir.config import Config
from tokenweir.history.explaining import explanation_json
from tokenweir.history.service import reading


def test_a_restored_history_is_as_it_was_and_takes_new_calls(postgres, tmp_path):
    url = postgres.new_database()
    config = Config(history={"url": url})

    def run(program):
        page = (ROOT / "docs/operations.md").read_text()
        arguments = re.search(rf"exec -T postgres {program} (.*)", page)[1].replace("-d tokenweir", "")
        command = f"{require_program(program)} --dbname {url} {arguments}"
        subprocess.run(command, shell=True, check=True, cwd=tmp_path)

    def movers():
        with reading(config) as reader:
            return [(mover["name"], mover["usd"]) for mover in explanation_json(reader, PERIODS)["movers"]]

    store(config, charged_call(START, 10**9, user="kept"))
    run("pg_dump")
    store(config, charged_call(START, 10**9, user="forgotten"))
    run("pg_restore")
    store(config, charged_call(START, 2 * 10**9, user="new"))
    assert movers() == [("web", "3"), ("new", "2"), ("kept", "1")]
