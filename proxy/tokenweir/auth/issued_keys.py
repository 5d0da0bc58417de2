"""Keys that operators issue while the proxy runs. The store has only their hashes."""

import builtins
import hashlib
import logging
import re
import secrets
import unicodedata
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from tokenweir.budgets.accounts import stored_name
from tokenweir.budgets.periods import format_instant
from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.store.keys import KeyStore
from tokenweir.store.ledger import StoredKey

log = logging.getLogger(__name__)

_NAME = re.compile(r"\w[\w.@+-]{0,63}")


@dataclass(frozen=True, slots=True)
class IssuedKey:
    """An issued key as an operator sees it."""

    team: str
    name: str
    created_at: datetime
    expires_at: datetime | None
    expired: bool
    key: str | None = field(default=None, repr=False)  # known only to the call that issued it
    id: str = ""  # tells apart the keys of one name
    last_used_at: datetime | None = None
    reports: bool = False

    def to_json(self) -> dict[str, object]:
        return {
            "team": self.team,
            "name": self.name,
            **({} if self.key is None else {"key": self.key}),
            "created_at": format_instant(self.created_at),
            "expires_at": format_instant(self.expires_at),
            "expired": self.expired,
            "id": self.id,
            "last_used_at": format_instant(self.last_used_at),
            "reports": self.reports,
        }


class IssuedKeys:
    """Issues, lists, expires and revokes the keys of one configuration's teams."""

    def __init__(self, store: KeyStore, config: Config) -> None:
        self._store = store
        self._config = config

    @property
    def are_loaded(self) -> bool:
        return self._store.is_loaded

    def find(self, sha256: str) -> StoredKey | None:
        """The key with this hash, if it is still good."""
        key = self._store.find(sha256)
        return key if key and not self._has_expired(key) and key.team in self._config.teams else None

    def use(self, sha256: str) -> tuple[str, str, bool] | None:
        """Notes a call with this key, if it is good. Returns its team, its name and its right to reports."""
        if (key := self.find(sha256)) is None:
            return None
        self._store.note_use(sha256)
        return key.team, key.name, self._store.may_read_reports(sha256)

    async def issue(
        self, team: str, name: str, expires_at: datetime | None = None, reports: bool = False
    ) -> IssuedKey:
        self._require_team(team)
        now = self._store.clock()
        if not is_plain_name(name, _NAME):
            raise _invalid("A key's name is 1 to 64 letters, digits and . _ @ + -, a letter or digit first.")
        if expires_at is not None and _timestamp(expires_at) <= now:
            raise _invalid(f"The expiry {format_instant(expires_at)} has already passed.")
        if any(key.expires_at is None for key in await self._named(team, name)):
            raise _invalid(
                f"Team '{team}' already has a key named '{name}'. To rotate it, expire or revoke it first."
            )
        secret = f"tw-{secrets.token_urlsafe(32)}"
        sha256 = hashlib.sha256(secret.encode()).hexdigest()
        key = StoredKey(sha256, team, name, now, None if expires_at is None else _timestamp(expires_at))
        await self._store.add(key, reports)
        log.info("Issued key '%s' to team '%s'. Its id is %s.", name, team, _id_of(key))
        return replace(self._describe(key, {}, ()), key=secret, reports=reports)

    async def list(self, team: str | None = None) -> builtins.list[IssuedKey]:
        keys = [key for key in await self._store.read_all() if team in (None, key.team)]
        if team is not None and not keys:
            self._require_team(team)
        keys.sort(key=lambda key: (key.team, key.name, key.created_at))
        details = await self._store.read_details()
        return [self._describe(key, *details) for key in keys]

    async def expire(self, team: str, name: str, at: datetime, key_id: str | None = None) -> IssuedKey:
        """Sets when one key ends. With no `key_id` it is its name's newest, and the rest end no later."""
        ends_at = _timestamp(at)
        *older, newest = await self._existing(team, name, key_id)
        details = await self._store.read_details()
        for key in [*(key for key in older if key.expires_at is None or key.expires_at > ends_at), newest]:
            changed = replace(key, expires_at=ends_at)
            await self._store.replace(changed)
            ends = format_instant(_instant(ends_at))
            log.info("Key '%s' of team '%s' now expires at %s. Its id is %s.", name, team, ends, _id_of(key))
        return self._describe(changed, *details)

    async def revoke(self, team: str, name: str, key_id: str | None = None) -> None:
        """Removes one key, or with no `key_id` all of this name."""
        for key in await self._existing(team, name, key_id):
            await self._store.remove(key.sha256)
            log.info("Revoked key '%s' of team '%s'. Its id was %s.", name, team, _id_of(key))

    async def _named(self, team: str, name: str) -> builtins.list[StoredKey]:
        keys = [key for key in await self._store.read_all() if (key.team, key.name) == (team, name)]
        return sorted(keys, key=lambda key: (key.created_at, key.expires_at is None))

    async def _existing(self, team: str, name: str, key_id: str | None) -> builtins.list[StoredKey]:
        named = await self._named(team, name)
        if not named:
            raise _invalid(
                f"Team '{stored_name(team)}' has no issued key named '{stored_name(name)}'. "
                "A key in the configuration file is removed there."
            )
        if keys := [key for key in named if key_id is None or key_id.strip().lower() == _id_of(key)]:
            return keys
        raise _invalid(f"No key named '{name}' has that id. There are: {', '.join(map(_id_of, named))}.")

    def _require_team(self, team: str) -> None:
        if team not in self._config.teams:
            raise _invalid(
                f"There is no team '{stored_name(team)}'. Keys belong to teams listed under `teams`."
            )

    def _has_expired(self, key: StoredKey) -> bool:
        return key.expires_at is not None and key.expires_at <= self._store.clock()

    def _describe(
        self, key: StoredKey, last_uses: Mapping[str, float], report_keys: Container[str]
    ) -> IssuedKey:
        return IssuedKey(
            key.team,
            key.name,
            datetime.fromtimestamp(key.created_at, UTC),
            _instant(key.expires_at),
            self._has_expired(key),
            id=_id_of(key),
            last_used_at=_instant(last_uses.get(key.sha256)),
            reports=key.sha256 in report_keys,
        )


def is_plain_name(name: str, pattern: re.Pattern[str]) -> bool:
    """Whether a name matches, if the vowel signs of scripts such as Hindi and Thai count as letters too."""
    if not name.isascii():
        name = name[:1] + "".join("a" if unicodedata.category(each)[0] == "M" else each for each in name[1:])
    return pattern.fullmatch(name) is not None


def _id_of(key: StoredKey) -> str:
    """Hashed again, so that it shows no part of what the proxy compares."""
    return hashlib.sha256(f"id:{key.sha256}".encode()).hexdigest()[:12]


def _instant(at: float | None) -> datetime | None:
    return None if at is None else datetime.fromtimestamp(at, UTC)


def _timestamp(at: datetime) -> float:
    if at.year >= 9999 or at.year < 1970:
        raise _invalid("An expiry must lie between the years 1970 and 9998.")
    return (at if at.tzinfo else at.replace(tzinfo=UTC)).timestamp()


def _invalid(message: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, message)
