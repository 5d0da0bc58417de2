"""The examples and the reference stay true."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tokenweir.config import Config
from tokenweir.config.messages import sections_in
from tokenweir.inspection.review import review
from tokenweir.planning.targets import Router

ROOT = Path(__file__).parents[2]
STARTER = ROOT / "proxy" / "tokenweir" / "config" / "starter.yaml"


@pytest.fixture
def load_with_variables(load, monkeypatch):
    def load_with_variables(text):
        for name in re.findall(r"\$\{(\w+)\}", text):
            monkeypatch.setenv(name, "redis://127.0.0.1" if name.endswith("_URL") else name.lower())
        return load(text)

    return load_with_variables


@pytest.mark.parametrize(
    "file", [*sorted((ROOT / "config").glob("*.yaml")), STARTER], ids=lambda file: file.name
)
def test_example_is_valid_and_draws_no_warning(load_with_variables, file):
    config = load_with_variables(file.read_text(encoding="utf-8"))
    assert review(config, Router(config), datetime(2026, 12, 1, tzinfo=UTC)) == []


def test_the_starter_with_its_sections_uncommented(load_with_variables):
    text = re.sub(r"(?m)^# (?=\w+:$|  )", "", STARTER.read_text(encoding="utf-8"))
    config = load_with_variables(text)
    assert [*config.upstreams, *config.teams, *config.models] == ["openai", "search", "prod-chat"]


@pytest.mark.parametrize("page", ["clouds.md", "configuration.md", "media.md", "models.md", "routing.md"])
def test_yaml_in_the_docs_is_valid(load_with_variables, page):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    assert all(load_with_variables(block) != Config() for block in blocks)


def settings_of(section):
    for name, field in section.model_fields.items():
        yield name
        for inner in sections_in(field.annotation):
            yield from settings_of(inner)


def test_the_reference_names_every_setting():
    reference = (ROOT / "docs" / "configuration.md").read_text(encoding="utf-8")
    assert [name for name in settings_of(Config) if not re.search(rf"[`.]{name}\b", reference)] == []
