"""A company's calls over 30 days, and a history filled with them."""

import contextlib
import itertools
import random
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from msgspec import structs

from tokenweir.history.changes import add_calls
from tokenweir.history.locations import open_database
from tokenweir.store.entries import Settlement
from tokenweir.telemetry.history import entry_of
from tokenweir.telemetry.record import AttemptRecord, CallRecord, Forwarding, Spend
from tokenweir.usage import Usage

DAYS = 30
TEAMS = 200
USERS = 5000
MODELS = 20
MODELS_PER_TEAM = 4
FEATURES_PER_TEAM = 5
SESSIONS_AT_ONCE = 50
CALLS_PER_SESSION = 20  # on average
REFUSED_SHARE = 0.01
_CALLS_PER_BATCH = 20_000


class Traffic:
    """Sessions that come and go. Teams' sizes follow Zipf's law. A call picks one of its team's models."""

    def __init__(self, teams=TEAMS, users=USERS):
        self._pick = pick = random.Random(0)
        self._team_of_user = pick.choices(range(teams), [1 / rank for rank in range(1, teams + 1)], k=users)
        self._models = [pick.sample(range(MODELS), MODELS_PER_TEAM) for _ in range(teams)]
        self._numbers = itertools.count()
        self._sessions = [self._new_session() for _ in range(SESSIONS_AT_ONCE)]

    def _new_session(self):
        pick = self._pick
        user = pick.randrange(len(self._team_of_user))
        team = self._team_of_user[user]
        feature = (team * 3 + pick.randrange(FEATURES_PER_TEAM)) % 100
        tags = {"feature": f"feature-{feature}", "env": "prod" if pick.random() < 0.9 else "staging"}
        return team, user, f"{pick.getrandbits(128):032x}", tags

    def caller(self):
        """The next call's team, user, session and tags."""
        slot = self._pick.randrange(SESSIONS_AT_ONCE)
        if self._pick.random() < 1 / CALLS_PER_SESSION:
            self._sessions[slot] = self._new_session()
        return self._sessions[slot]

    def record(self, at):
        pick, (team, user, session, tags) = self._pick, self.caller()
        name, key, model = f"team-{team}", f"key-{user % 2}", f"model-{pick.choice(self._models[team])}"
        record = CallRecord(
            f"{int(at * 1000):012x}{pick.getrandbits(80):020x}",
            at,
            "POST /v1/chat/completions",
            "ok",
            status=200,
            team=name,
            key_name=key,
            organization=f"organization-{team % 10}",
            user=f"u-{user}",
            session=session,
            tags=tags,
            model=model,
            upstream="openai",
            tokenizer="o200k_base",
            duration_seconds=1.5,
        )
        if pick.random() < REFUSED_SHARE:
            return structs.replace(
                record, outcome="rate_limited", status=429, message="Over 600 requests a minute."
            )
        tokens = (pick.randrange(4000), pick.randrange(30_000), 0, pick.randrange(800))
        cost = tokens[0] * 2500 + tokens[1] * 250 + tokens[3] * 10_000
        day, row = datetime.fromtimestamp(at, UTC).date().isoformat(), f"{name}\t{key}\t{model}\topenai"
        hold_id = f"0123456789abcdef-{next(self._numbers)}"
        return structs.replace(
            record,
            attempts=(AttemptRecord("openai", model, "ok", 200, 1.5, cost, 0, None, f"req_{session}"),),
            forwarding=Forwarding(tokens[0] + tokens[1], 500, 900, 0, 0.2, None),
            spend=Spend(Usage(*tokens), cost, False, 0, None),
            settlements=(Settlement(name, name, hold_id, (), day, row, (1, 0, *tokens, cost)),),
        )


def fill(config, calls, traffic=None):
    """Stores calls, evenly spread over the days up to now, by the code that a proxy stores them with.

    Returns False, and stores nothing, if the history has calls already.
    """
    traffic, zone, seconds = traffic or Traffic(), ZoneInfo("UTC"), DAYS * 86_400
    start = time.time() - seconds
    with contextlib.closing(open_database(config)) as database:
        with database.reading():
            if database.execute("SELECT 1 FROM calls LIMIT 1"):
                return False
        for first in range(0, calls, _CALLS_PER_BATCH):
            numbers = range(first, min(calls, first + _CALLS_PER_BATCH))
            entries = [entry_of(traffic.record(start + number * seconds / calls), zone) for number in numbers]
            with database.writing():
                add_calls(database, entries)
        with database.writing():
            database.execute("UPDATE extent SET began_at = 0")
    return True
