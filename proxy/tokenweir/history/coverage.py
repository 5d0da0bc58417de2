"""What an answer from the history lacks, and how the answer says so."""

from typing import NamedTuple

from tokenweir.history.periods import format_ms
from tokenweir.prompt import Json


class Coverage(NamedTuple):
    """The gaps in a period. Each instant is None unless the period starts before it."""

    is_one_replicas: bool = False
    lost_calls: int = 0  # of all teams
    stuck_calls: int = 0
    began_at_ms: int | None = None
    calls_from_ms: int | None = None  # earlier calls are gone, with their users, sessions and tags
    totals_from_ms: int | None = None

    @property
    def is_partial(self) -> bool:
        """Whether calls are missing that the history is meant to have."""
        return bool(self.is_one_replicas or self.lost_calls or self.stuck_calls)

    def notes(self) -> list[str]:
        """A sentence for each gap."""
        notes = []
        if self.is_one_replicas:
            notes.append(
                "This answer is partial: replicas share the ledger, but each keeps its own history. "
                "Set history.url to a PostgreSQL database to see all their calls."
            )
        if self.lost_calls:
            notes.append(f"This answer is partial: the history lost {_calls(self.lost_calls)} of this time.")
        if self.stuck_calls:
            notes.append(
                f"This answer is partial: the history cannot be written, and {_calls(self.stuck_calls)} "
                "wait for it."
            )
        for at_ms, sentence in (
            (self.began_at_ms, "The history began at {}. Any earlier spend is in the ledger alone."),
            (self.calls_from_ms, "Calls before {} have expired, with their users, sessions and tags."),
            (self.totals_from_ms, "Totals before {} were dropped to stay within history.max_bytes."),
        ):
            if at_ms is not None:
                notes.append(sentence.format(format_ms(at_ms)))
        return notes

    def to_json(self) -> Json:
        """The members to add to an answer. There are none if nothing is missing."""
        members = {"partial": self.is_partial, "lost_calls": self.lost_calls, "notes": self.notes()}
        return {name: value for name, value in members.items() if value}


def _calls(count: int) -> str:
    return f"{count:,} call{'' if count == 1 else 's'}"
