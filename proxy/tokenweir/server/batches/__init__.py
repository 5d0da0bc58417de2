"""Batches and their files: held at submission, kept to their team, and charged once from their results.

`calls.py` has the steps of every request, and `service.py` the polling and the charge. They are imported only
if a team may submit batches.
"""

from tokenweir.apis.routes import find_route
from tokenweir.config import Config, TeamSettings

_SUBMISSIONS = ("/v1/batches", "/v1/messages/batches", "/v1beta/models/gemini:batchGenerateContent")


def may_submit_batches(team: TeamSettings) -> bool:
    """Whether a batch of this team's can get through, metered or not."""
    return (
        "batches" in team.allow_routes
        or team.mode == "observe"
        or any("batch" in entry.lower() for entry in team.pass_through)
        or any(find_route("POST", path).is_listed_in(team.pass_through) for path in _SUBMISSIONS)
    )


def has_batches(config: Config) -> bool:
    return any(map(may_submit_batches, config.teams.values() or [config.team_defaults]))
