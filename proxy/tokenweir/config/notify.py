"""Who is warned as a budget fills."""

import base64
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from tokenweir.config.addresses import is_http_url
from tokenweir.config.problems import Problem, suggestion
from tokenweir.config.values import AnyCase, Credential, Name, OneOrCommaSeparated, Section

_SECRET_PREFIX = "whsec_"
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2,4}={0,2}")


def _whole_percent(value: object) -> int:
    found = re.fullmatch(r"([1-9]\d{0,3})(?:\.0*)?\s*%?", str(value).strip())
    if found is None:
        raise ValueError("expected a whole percentage of the limit, such as 80")
    return int(found[1])


Threshold = Annotated[int, BeforeValidator(_whole_percent)]


class Webhook(Section):
    """One entry of `notify`."""

    url: Credential  # whoever knows a chat's webhook can post there
    format: Annotated[Literal["standard", "slack"], AnyCase] = "standard"
    at: Annotated[tuple[Threshold, ...], Field(min_length=1), OneOrCommaSeparated] = (80, 100)
    teams: Annotated[tuple[Name, ...], OneOrCommaSeparated] = ()  # none listed means all
    secret: Credential | None = None

    @property
    def signing_key(self) -> bytes | None:
        """The secret as Standard Webhooks' libraries read it. One that is not base64 is its own bytes."""
        if self.secret is None:
            return None
        text = self.secret.get_secret_value().removeprefix(_SECRET_PREFIX)
        return base64.b64decode(text + "==") if _BASE64.fullmatch(text) else text.encode()

    @field_validator("url")
    @classmethod
    def _http_url(cls, url: SecretStr) -> SecretStr:
        if not is_http_url(url.get_secret_value()):
            raise ValueError("expected the webhook's https:// or http:// address")
        return url

    @field_validator("secret")
    @classmethod
    def _base64_after_prefix(cls, secret: SecretStr | None) -> SecretStr | None:
        text = secret.get_secret_value() if secret else ""
        if text.startswith(_SECRET_PREFIX) and not _BASE64.fullmatch(text.removeprefix(_SECRET_PREFIX)):
            raise ValueError(f"expected base64 after {_SECRET_PREFIX}; make it with: openssl rand -base64 32")
        return secret


def notify_problems(webhooks: Sequence[Webhook], teams: Collection[str]) -> Iterator[Problem]:
    for index, webhook in enumerate(webhooks):
        for position, team in enumerate(webhook.teams):
            if teams and team not in teams:  # with no `teams`, callers name their team in a header
                cause = f"there is no team {team}{suggestion(team, teams)}"
                yield Problem(("notify", index, "teams", position), cause)
