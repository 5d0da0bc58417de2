"""Where requests go, and what the operator knows of a model that the catalogue does not."""

import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from tokenweir.config.extras import require_extra
from tokenweir.config.problems import suggestion
from tokenweir.config.values import (
    HEADER_NAME,
    AnyCase,
    Credential,
    Name,
    OneOrCommaSeparated,
    OneOrMany,
    PathSegment,
    PemFile,
    Percent,
    PositiveQuantity,
    PositiveSeconds,
    Seconds,
    Section,
    Usd,
    Weight,
    from_config_folder,
    read_key_file,
)

Vendor = Literal["openai", "anthropic", "gemini", "bedrock"]  # whose shape a body or an error has
UpstreamApi = Literal["openai", "anthropic", "gemini", "bedrock", "vertex"]
Cloud = Literal["aws", "google", "azure"]  # also the name of the extra with its library
CLOUD_APIS: tuple[UpstreamApi, ...] = ("bedrock", "vertex")

# For each kind of upstream, whose paths it can serve. The clouds also serve the makers' own.
SERVED_PATHS: Mapping[UpstreamApi, frozenset[UpstreamApi]] = MappingProxyType(
    {
        "openai": frozenset({"openai"}),
        "anthropic": frozenset({"anthropic"}),
        "gemini": frozenset({"gemini"}),
        "bedrock": frozenset({"bedrock", "anthropic", "openai"}),
        "vertex": frozenset({"vertex", "anthropic", "gemini"}),
    }
)

NAMED_TOKENIZERS = ("o200k_base", "cl100k_base", "claude", "gemini")

# The price lists of genai-prices, named here because importing it takes most of a second.
PROVIDERS = (
    *("anthropic", "arcee", "avian", "aws", "azure", "baseten", "cerebras", "cloudflare", "cohere"),
    *("cursor", "databricks", "deepseek", "doubleword", "elevenlabs", "fireworks", "github-copilot"),
    *("google", "groq", "huggingface_cerebras", "huggingface_fireworks-ai", "huggingface_groq"),
    *("huggingface_hyperbolic", "huggingface_nebius", "huggingface_novita", "huggingface_nscale"),
    *("huggingface_ovhcloud", "huggingface_publicai", "huggingface_sambanova", "huggingface_together"),
    *("meta", "minimax", "mistral", "modal", "moonshotai", "novita", "openai", "openai-decisions"),
    *("openrouter", "ovhcloud", "perplexity", "quicksilverpro", "together", "typesafe", "voyageai"),
    *("x-ai", "zai", "zhipuai"),
)
_PROVIDER_ALIASES = {"gemini": "google", "vertex": "google", "bedrock": "aws", "xai": "x-ai"}

_CREDENTIAL_HEADER = re.compile(r"authorization|key$|token$|secret", re.IGNORECASE)
_AZURE_HOST = re.compile(r"\.azure\.(?:com|us|cn)$")
_AWS_REGION = re.compile(r"bedrock-[a-z-]+\.([a-z]{2}(?:-[a-z]+)+-\d+)\.")
_VERTEX_LOCATION = re.compile(r"([a-z0-9-]+)-aiplatform\.|aiplatform\.([a-z]+)\.rep\.")
_CLOUD_LIBRARIES = {"aws": "botocore", "google": "google-auth", "azure": "azure-identity"}
_HUB_REPOSITORY = re.compile(r"(?:\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


class Upstream(Section):
    """One entry of `upstreams`: a provider's address, credentials and habits."""

    api: Annotated[UpstreamApi, AnyCase]
    base_url: str
    api_key: Credential | None = None
    api_key_file: Path | None = None  # read again when it changes
    auth: Annotated[Literal["cloud"], AnyCase] | None = None  # that cloud's own credential chain
    region: PathSegment | None = None  # Bedrock's; defaults from the host
    project: PathSegment | None = None  # Vertex's
    location: PathSegment | None = None  # Vertex's; defaults from the host
    drop_betas: Annotated[tuple[Name, ...], OneOrCommaSeparated] = ()
    provider: Annotated[str, AnyCase] | None = None  # a genai-prices id; defaults from the host
    headers: dict[str, Credential] = Field(default_factory=dict)
    ca_file: PemFile | None = None
    connect_timeout_seconds: Seconds = 10
    silence_timeout_seconds: Seconds = 600
    first_byte_timeout_seconds: PositiveSeconds | None = None  # to a stream's first output
    output_cap_field: Annotated[Literal["max_tokens", "max_completion_tokens"], AnyCase] | None = None
    request_stream_usage: bool | Literal["always"] = True  # always: in observe mode too
    use_count_route: bool = True
    discover_window: bool = True
    discount_percent: Annotated[Percent, Field(le=100)] = Decimal(0)  # off list prices

    @property
    def holds_credential(self) -> bool:
        return bool(self.api_key or self.api_key_file or self.auth) or any(
            map(_CREDENTIAL_HEADER.search, self.headers)
        )

    @property
    def cloud(self) -> Cloud | None:
        """The cloud that this upstream is in, if any."""
        if self.api in CLOUD_APIS:
            return "aws" if self.api == "bedrock" else "google"
        is_azure = self.provider == "azure" or (self.provider is None and _AZURE_HOST.search(self._host))
        return "azure" if is_azure else None

    @property
    def is_mantle(self) -> bool:
        """Whether this is Bedrock's second host, which has the makers' APIs and none of Bedrock's own."""
        return "bedrock-mantle." in self._host

    def serves(self, api: UpstreamApi) -> bool:
        """Whether this upstream can serve a call to one of that API's paths."""
        return api in SERVED_PATHS[self.api]

    @property
    def place_in_host(self) -> str | None:
        """The AWS region or the Vertex location that the host's name has in it."""
        found = _AWS_REGION.search(self._host) or _VERTEX_LOCATION.match(self._host)
        return found[found.lastindex or 1] if found else None

    @property
    def aws_region(self) -> str | None:
        return self.region or self.place_in_host

    @property
    def vertex_location(self) -> str:
        return self.location or self.place_in_host or "global"

    @property
    def _host(self) -> str:
        return urlsplit(self.base_url).hostname or ""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if sum(map(bool, (self.api_key, self.api_key_file, self.auth))) > 1:
            raise ValueError("takes only one of api_key, api_key_file and auth")
        for setting, api in (("region", "bedrock"), ("project", "vertex"), ("location", "vertex")):
            if getattr(self, setting) and self.api != api:
                raise ValueError(f"{setting} is only for api: {api}")
        if self.auth:
            _check_cloud_auth(self)
        return self

    @field_validator("request_stream_usage", mode="wrap")
    @classmethod
    def _yes_no_or_always(cls, value: Any, read: ValidatorFunctionWrapHandler) -> Any:
        try:
            return read(value.strip().lower() if isinstance(value, str) else value)
        except ValidationError:
            raise ValueError("expected true, false or always") from None

    @field_validator("api_key_file")
    @classmethod
    def _readable_key(cls, path: Path, info: ValidationInfo) -> Path:
        path, exists = from_config_folder(path, info, Path.is_file)
        if not exists:  # the path is not quoted, in case it is the key itself
            raise ValueError("there is no such file; a relative path starts at the configuration's folder")
        read_key_file(path)
        return path

    @field_validator("base_url")
    @classmethod
    def _plain_http_url(cls, url: str) -> str:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:  # its message quotes a part of the URL
            valid = False
        if not valid or re.search(r"\s", url):
            raise ValueError("expected an http:// or https:// URL, such as https://api.openai.com/v1")
        if parts.username is not None or parts.query or parts.fragment:
            raise ValueError("must have no user, password or query; put credentials in api_key or headers")
        return url.rstrip("/")

    @field_validator("provider")
    @classmethod
    def _known_provider(cls, provider: str) -> str:
        provider = _PROVIDER_ALIASES.get(provider, provider)
        if provider not in PROVIDERS:
            hint = suggestion(provider, PROVIDERS) or "; leave it out for a server of your own"
            raise ValueError(f"there is no price list of this name{hint}")
        return provider

    @field_validator("headers", mode="before")
    @classmethod
    def _header_names(cls, headers: Any) -> Any:
        if isinstance(headers, Mapping) and not all(
            HEADER_NAME.fullmatch(str(name)) and value not in (None, "") for name, value in headers.items()
        ):
            raise ValueError("write each header as `Name: value`, with a space after the colon")
        return headers


def _check_cloud_auth(upstream: Upstream) -> None:
    cloud = upstream.cloud
    if cloud is None:
        raise ValueError("auth: cloud is for api: bedrock, api: vertex and provider: azure")
    if cloud == "aws" and not upstream.aws_region:
        raise ValueError("auth: cloud needs the region to sign for, such as region: us-east-1")
    if cloud == "google" and not upstream.project:
        raise ValueError("auth: cloud needs the project to bill, such as project: my-project")
    require_extra("auth: cloud", cloud, _CLOUD_LIBRARIES[cloud])


class PriceList(Section):
    """Dollars for a million tokens of each kind."""

    input: Usd
    output: Usd | None = None
    cache_read: Usd | None = None
    cache_write: Usd | None = None
    cache_write_1h: Usd | None = None
    cache_write_12h: Usd | None = None


class UnitPriceList(Section):
    """Dollars for one of each unit."""

    image: Usd | None = None
    audio_minute: Usd | None = None
    million_characters: Usd | None = None
    search: Usd | None = None

    @model_validator(mode="after")
    def _names_a_unit(self) -> Self:
        if not self.model_fields_set:
            raise ValueError("needs a price for image, audio_minute, million_characters or search")
        return self


class ModelFacts(Section):
    """What the operator says of a model, in place of what the catalogue knows."""

    base_model: Name | None = None
    tokenizer: Name | None = None
    context_window: PositiveQuantity | None = None
    max_input_tokens: PositiveQuantity | None = None
    max_output_tokens: PositiveQuantity | None = None
    usd_per_million_tokens: PriceList | None = None
    usd_per_unit: UnitPriceList | None = None
    margin_percent: Percent | None = None
    reasoning: bool | None = None

    @field_validator("tokenizer")
    @classmethod
    def _loadable_tokenizer(cls, tokenizer: str, info: ValidationInfo) -> str:
        if tokenizer.lower() in NAMED_TOKENIZERS:
            return tokenizer.lower()
        if tokenizer.lower().startswith("hf:"):
            if not _HUB_REPOSITORY.fullmatch(tokenizer[3:]):
                raise ValueError("expected hf:OWNER/NAME, a repository on the Hugging Face hub")
            return f"hf:{tokenizer[3:]}"
        folder, exists = from_config_folder(Path(tokenizer), info, Path.is_dir)
        if exists:
            return str(folder)
        on_hub = "/" in tokenizer and _HUB_REPOSITORY.fullmatch(tokenizer)
        hint = f"; did you mean hf:{tokenizer}?" if on_hub else suggestion(tokenizer, NAMED_TOKENIZERS)
        raise ValueError(
            f"expected {', '.join(NAMED_TOKENIZERS)}, hf:OWNER/NAME or a folder, "
            f"and there is no folder {folder}{hint}"
        )


class TargetSettings(ModelFacts):
    """One of the places where a model is served."""

    upstream: Name
    model: Name | None = None  # its name there; a `*` stands for what the entry's own `*` matched
    weight: Weight = 1  # under `routing: spread`; 0 keeps it for when the others fail


def _target(value: Any) -> Any:
    return {"upstream": value} if isinstance(value, str) else value


class ModelSettings(ModelFacts):
    """One entry of `models`: the facts of a name or glob, and where its requests go."""

    upstream: Name | None = None
    targets: Annotated[tuple[Annotated[TargetSettings, BeforeValidator(_target)], ...], OneOrMany] = ()
    routing: Annotated[Literal["ordered", "spread"], AnyCase] = "ordered"

    @model_validator(mode="after")
    def _one_way_to_route(self) -> Self:
        if self.upstream and self.targets:
            raise ValueError("has both upstream and targets; make that upstream one of the targets")
        if self.routing == "spread" and not any(target.weight for target in self.targets):
            raise ValueError("routing: spread needs targets, at least one with a weight above 0")
        return self
