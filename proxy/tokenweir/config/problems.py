"""Mistakes in a configuration, worded for the person who made them.

No message quotes a value that could be a secret. A key that is not a known setting could be one too
(`{api_key:sk-1}` reads as a single key), so it is shown only where it looks like a setting's name.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from tokenweir.errors import ConfigError

Location = tuple[str | int, ...]

HIDDEN = "…"
_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True, repr=False)
class Problem:
    """One mistake, and where it is."""

    location: Location
    cause: str
    line: int | None = None
    hide_last_key: bool = False

    @property
    def field(self) -> str:
        shown = [
            HIDDEN if _is_stray_team_key(self.location, at) else step for at, step in enumerate(self.location)
        ]
        return field_name((*shown[:-1], HIDDEN) if self.hide_last_key else tuple(shown))

    def overlaps(self, other: "Problem") -> bool:
        """Whether one is at or inside the other's setting. Positions are ignored, as `[` can be left out."""
        names = ([step for step in each.location if isinstance(step, str)] for each in (self, other))
        return all(mine == theirs for mine, theirs in zip(*names, strict=False))

    def __repr__(self) -> str:
        return f"Problem({self.describe('')!r})"

    def describe(self, source: str) -> str:
        place = ", ".join(filter(None, [source, f"line {self.line}" if self.line else ""]))
        return ": ".join(filter(None, [place, self.field, self.cause]))


class InvalidConfig(ConfigError):
    """All the mistakes that were found in a configuration."""

    def __init__(self, problems: Sequence[Problem], source: str = "") -> None:
        super().__init__(problems, source)
        self.problems = problems
        self.source = source

    def __str__(self) -> str:
        lines = [problem.describe(self.source) for problem in self.problems[:_MOST_SHOWN]]
        if len(self.problems) > _MOST_SHOWN:
            lines.append(f"and {len(self.problems) - _MOST_SHOWN} more")
        return "\n".join(lines)


def field_name(location: Location) -> str:
    """`("teams", "search", "budgets", 0)` is `teams.search.budgets[0]`."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    return "".join(char if char.isprintable() else "?" for char in "".join(steps).removeprefix("."))


def _is_stray_team_key(location: Location, position: int) -> bool:
    under_keys = position > 2 and location[0] == "teams" and location[2] == "keys"
    step = location[position]
    return under_keys and isinstance(step, str) and step not in ("name", "key", "sha256")


def could_be_secret(location: Location) -> bool:
    """Whether the last key of `location` might be a credential written in the wrong place."""
    if len(location) == 2 and location[0] in ("upstreams", "models", "organizations", "teams"):
        return False
    return re.fullmatch(r"(?!sk-|tw-)[A-Za-z_ -]{1,32}", str(location[-1])) is None


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message: "; did you mean X?", or nothing."""
    match = closest(word, choices)
    return f"; did you mean {match}?" if match else ""
