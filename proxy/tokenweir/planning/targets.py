"""Which upstreams may serve a model, and in which order.

The order follows from the request and the configuration alone, so every replica finds the same.
"""

import functools
import hashlib
import math

from msgspec import Struct, structs

from tokenweir.catalog import Catalog, Model
from tokenweir.catalog.families import maker
from tokenweir.catalog.names import LONGEST_NAME, parse_name
from tokenweir.config import Config, UpstreamApi
from tokenweir.config.models import CLOUD_APIS
from tokenweir.prompt import Media, Prompt, Text

_CACHED_NAMES = 4096
_MAKERS_APIS: dict[str | None, UpstreamApi] = {"anthropic": "anthropic", "google": "gemini"}
_HASHED_MEDIA_CHARS = 4096


class Target(Struct, frozen=True):
    """One place where a model is served."""

    upstream: str | None  # None if no upstream speaks the API that was called
    name: str  # the model's name there
    entry: str | None = None  # the key in `models` whose `targets` list it, if any
    position: int = 0  # in that list
    weight: float = 1


class Targets(Struct, frozen=True):
    """All the targets of one model, as the configuration lists them."""

    listed: tuple[Target, ...]
    is_spread: bool = False

    def spread(self, team: str, conversation: bytes) -> tuple[Target, ...]:
        """The order in which one conversation tries them, under `routing: spread`.

        This is weighted rendezvous hashing: each target draws its own rank, so when one goes, only its own
        conversations move.
        """
        key = hashlib.blake2b(_encoded(team) + b"\0" + conversation).digest()
        return tuple(sorted(self.listed, key=functools.partial(_rank, key)))


class Router:
    """Finds the targets of a model's name under one configuration."""

    def __init__(self, config: Config) -> None:
        self.catalog = Catalog(config)
        self._upstreams = upstreams = config.upstreams
        self._first_for = {upstream.api: name for name, upstream in reversed(upstreams.items())}
        in_azure = (name for name in upstreams if self.catalog.provider(name) == "azure")
        self._first_azure = next((name for name in in_azure if upstreams[name].api == "openai"), None)
        self.routes_by_model = any(entry.upstream or entry.targets for entry in config.models.values())
        # Those that share a model with another, and so never get a caller's own provider key for it.
        self.pooled_upstreams = frozenset(
            target.upstream
            for entry in config.models.values()
            if len(entry.targets) > 1
            for target in entry.targets
        )
        self._targets = functools.lru_cache(maxsize=_CACHED_NAMES)(self._find)

    def targets(self, model_name: str, api: UpstreamApi, is_azure_path: bool = False) -> Targets:
        """Those that the model's entry names, else the first upstream that speaks this API."""
        find = self._targets if len(model_name) <= LONGEST_NAME else self._find
        return find(model_name, api, is_azure_path)

    def default_upstream(self, api: UpstreamApi, is_azure_path: bool = False) -> str | None:
        return (is_azure_path and self._first_azure) or self._first_for.get(api)

    def model(self, model_name: str, target: Target) -> Model:
        """What is known of the model at one of its targets."""
        return self.catalog.model(model_name, target.upstream, target.position if target.entry else None)

    def usual_models(self, model_name: str) -> list[Model]:
        """The model at each target of a call in its usual API, for when there is no request to tell."""
        name = parse_name(model_name)
        api = _MAKERS_APIS.get(maker(name.generation), "openai")
        if name.bedrock_id and self.default_upstream("bedrock"):
            api = "bedrock"
        targets = self._listed(model_name, api, is_azure_path=False).listed
        return [self.model(model_name, target) for target in targets]

    def usual_model(self, model_name: str) -> Model:
        return self.usual_models(model_name)[0]

    def serves(self, target: Target, api: UpstreamApi) -> bool:
        return target.upstream is not None and self._upstreams[target.upstream].serves(api)

    def _find(self, model_name: str, api: UpstreamApi, is_azure_path: bool) -> Targets:
        """Without those that do not speak the API, unless that leaves none."""
        targets = self._listed(model_name, api, is_azure_path)
        serving = tuple(target for target in targets.listed if self.serves(target, api))
        if not serving and api in CLOUD_APIS and not targets.listed[0].entry:
            # `claude-*: {upstream: anthropic}` is not meant for those who call Claude on Bedrock.
            serving = (Target(self.default_upstream(api), model_name),)
        return structs.replace(targets, listed=serving or targets.listed)

    def _listed(self, model_name: str, api: UpstreamApi, is_azure_path: bool) -> Targets:
        entry = self.catalog.routing_entry(model_name)
        if entry is None or not entry.settings.targets:
            upstream = entry.settings.upstream if entry else self.default_upstream(api, is_azure_path)
            return Targets((Target(upstream, model_name),))
        listed = tuple(
            Target(each.upstream, entry.name_at(each, model_name), entry.key, position, each.weight)
            for position, each in enumerate(entry.settings.targets)
        )
        return Targets(listed, entry.settings.routing == "spread")


def conversation_key(prompt: Prompt, session: str | None) -> bytes:
    """What stays the same from a conversation's first turn on: its session id, else its first user message.

    Only the message's content counts, since clients move their cache marks from turn to turn.
    """
    if session:
        return _encoded(session)
    first = next((message for message in prompt.messages if message.role == "user"), None)
    return b"".join(
        _encoded(part.text if isinstance(part, Text) else (part.base64 or "")[:_HASHED_MEDIA_CHARS])
        for part in (first.leaves() if first else ())
        if isinstance(part, Text | Media)
    )


def _rank(key: bytes, target: Target) -> float:
    """A draw from the exponential distribution at the target's weight. The lowest goes first."""
    digest = hashlib.blake2b(_encoded(f"{target.upstream}\0{target.name}"), digest_size=6, key=key).digest()
    uniform = (int.from_bytes(digest) + 0.5) / 2**48
    return -math.log(uniform) / target.weight if target.weight else math.inf


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
