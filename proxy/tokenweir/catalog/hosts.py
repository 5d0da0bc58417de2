"""Who serves a model, and whether from anywhere or from one region. Both decide its price."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, NamedTuple

from tokenweir.catalog import families
from tokenweir.catalog.generation import Generation
from tokenweir.catalog.names import ModelName
from tokenweir.config import Upstream

Scope = Literal["global", "regional", "govcloud"]

_SCOPE_OF_PROFILE: dict[str, Scope] = {"global": "global", "us-gov": "govcloud"}
_OPENAI_REGION = re.compile(r"https?://[a-z]{2}\.api\.openai\.com(?:[:/]|$)")


class Host(NamedTuple):
    """A provider, its discount, and the scope in which it runs a call, where that changes the price."""

    provider: str | None = None  # a genai-prices id
    scope: Scope | None = None
    discount_percent: Decimal = Decimal(0)

    @property
    def share_of_list(self) -> Decimal:
        return 1 - self.discount_percent / 100

    @property
    def is_bedrock(self) -> bool:
        return self.provider == "aws"

    @property
    def is_vertex(self) -> bool:
        """Google's price list also covers the Gemini API, which has no scope."""
        return self.provider == "google" and self.scope is not None

    def providers(self, generation: Generation) -> list[str]:
        """Whose figures apply: the host's own, then those of a closed model's maker."""
        return [each for each in dict.fromkeys((self.provider, families.maker(generation))) if each]

    def serving(self, names: Iterable[ModelName]) -> "Host":
        """On Bedrock, the first of a model's `names` that is one of Bedrock's ids may change the scope."""
        profile = next((name.bedrock_id.profile for name in names if name.bedrock_id), "")
        if self.is_bedrock and profile in _SCOPE_OF_PROFILE:
            return self._replace(scope=_SCOPE_OF_PROFILE[profile])
        return self


class Placement(NamedTuple):
    """Where the requests for a name go."""

    name: str  # as it is sent
    upstream: str | None
    position: int | None  # among the model's `targets`, if it has any
    host: Host


def host_of(upstream: Upstream, provider: str | None) -> Host:
    scope: Scope | None = None
    if provider == "aws":
        scope = "govcloud" if (upstream.aws_region or "").startswith("us-gov-") else "regional"
    elif provider == "google" and (upstream.api == "vertex" or "aiplatform." in upstream.base_url):
        scope = "global" if upstream.vertex_location == "global" else "regional"
    elif provider in (None, "openai") and _OPENAI_REGION.match(upstream.base_url.lower()):
        provider, scope = "openai", "regional"
    return Host(provider, scope, upstream.discount_percent)
