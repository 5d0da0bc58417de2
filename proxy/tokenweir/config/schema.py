"""The whole configuration file."""

import functools
import re
import ssl
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tokenweir.config.addresses import is_loopback
from tokenweir.config.environment import substitute_variables, variable_problems
from tokenweir.config.extras import require_extra
from tokenweir.config.history import HistorySettings
from tokenweir.config.identity import Identity, identity_problems
from tokenweir.config.messages import reword
from tokenweir.config.models import ModelSettings, Upstream
from tokenweir.config.notify import Webhook, notify_problems
from tokenweir.config.prices import PriceSettings
from tokenweir.config.problems import InvalidConfig, Problem, suggestion
from tokenweir.config.references import model_problems, organization_problems, team_problems
from tokenweir.config.span_exporter import span_exporter
from tokenweir.config.teams import Organization, Team, TeamSettings
from tokenweir.config.values import (
    AnyCase,
    ByteSize,
    Credential,
    Name,
    OneOrCommaSeparated,
    OneOrMany,
    PemFile,
    Port,
    PositiveQuantity,
    Seconds,
    Section,
)

_MEBIBYTE = 1024 * 1024
_STORE_URL = re.compile(r"sqlite:///.+|rediss?(?:\+sentinel|\+cluster)?://.+")


def _host(host: str) -> str:
    if not re.fullmatch(r"[\w.-]+|\[?[0-9a-fA-F.]*(?::[0-9a-fA-F.]*){2,}(?:%\w+)?\]?", host):
        raise ValueError("expected an address or a host name, such as 127.0.0.1, with no scheme or port")
    return host.strip("[]")


Host = Annotated[str, AfterValidator(_host)]


def _origin(origin: str) -> str:
    origin = origin.lower().rstrip("/")
    if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/?#*@\s]+", origin):
        raise ValueError("expected a scheme and a host with no path, such as https://app.example, or *")
    # A browser leaves out the default port.
    return re.sub(r"^(https://.+):443$|^(http://.+):80$", r"\1\2", origin)


class Tls(Section):
    """The certificate with which the proxy port speaks HTTPS."""

    cert_file: PemFile  # with any intermediate certificates after it
    key_file: PemFile

    def load_into(self, context: ssl.SSLContext) -> None:
        """Raises OSError unless the files are a certificate and its key."""
        context.load_cert_chain(self.cert_file, self.key_file, password="")  # or OpenSSL would ask for one

    @model_validator(mode="after")
    def _matching_pair(self) -> Self:
        try:
            self.load_into(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
        except OSError:
            raise ValueError(
                "expected a PEM certificate, and its own private key with no passphrase"
            ) from None
        return self


class Listen(Section):
    """The proxy port."""

    host: Host = "127.0.0.1"
    port: Port = 8787
    drain_seconds: Seconds = 120  # how long a shutdown waits for calls in flight
    cors_origins: Annotated[tuple[Annotated[str, AfterValidator(_origin)], ...], OneOrCommaSeparated] = ()
    tls: Tls | None = None

    def allows_origin(self, origin: str) -> bool:
        return bool(origin) and (origin.lower() in self.cors_origins or "*" in self.cors_origins)


class Admin(Section):
    """The admin port."""

    host: Host = "127.0.0.1"
    port: Port = 8788
    token: Credential | None = None


class Store(Section):
    """Where the ledger is, and what happens while it is down."""

    url: SecretStr = SecretStr("sqlite:///tokenweir.db")
    on_failure: Annotated[Literal["refuse", "allow"], AnyCase] = "refuse"
    spool_dir: Path | None = None  # where charges wait while the store is down

    @field_validator("url")
    @classmethod
    def _known_scheme(cls, url: SecretStr) -> SecretStr:
        if not _STORE_URL.fullmatch(url.get_secret_value()):
            raise ValueError(
                "expected sqlite:///FILE (four slashes for an absolute path), "
                "redis://, rediss://, redis+sentinel:// or redis+cluster://"
            )
        return url


class Limits(Section):
    """The bounds that protect the proxy itself."""

    max_body_bytes: ByteSize = 64 * _MEBIBYTE
    max_bytes_in_flight: ByteSize = 1024 * _MEBIBYTE
    max_nesting: PositiveQuantity = 128
    max_values: PositiveQuantity = 4_000_000  # commas and opening brackets, outside strings
    max_messages: PositiveQuantity = 200_000
    max_schema_nodes: PositiveQuantity = 200_000  # after `$ref`s are expanded
    max_reply_bytes: ByteSize = 256 * _MEBIBYTE
    max_event_bytes: ByteSize = 64 * _MEBIBYTE
    client_timeout_seconds: Seconds = 60


class TelemetrySettings(Section):
    """What is exported beside the metrics and the log."""

    spans: bool = False  # the standard OTEL_* variables say where

    @field_validator("spans")
    @classmethod
    def _sdk_is_installed(cls, spans: bool) -> bool:
        if spans:
            require_extra("this", "otel", "opentelemetry-sdk", "opentelemetry-exporter-otlp-proto-http")
            span_exporter()
        return spans


def _public_upstreams() -> dict[str, Upstream]:
    return {
        "openai": Upstream(api="openai", base_url="https://api.openai.com/v1"),
        "anthropic": Upstream(api="anthropic", base_url="https://api.anthropic.com"),
        "gemini": Upstream(api="gemini", base_url="https://generativelanguage.googleapis.com"),
    }


class Config(Section):
    """However it is built, a mistake raises `ConfigError`, which holds no secret."""

    listen: Listen = Listen()
    admin: Admin = Admin()
    store: Store = Store()
    timezone: str = "UTC"
    upstreams: dict[Name, Upstream] = Field(default_factory=_public_upstreams)
    models: dict[Name, ModelSettings] = Field(default_factory=dict)
    organizations: dict[Name, Organization] = Field(default_factory=dict)
    team_defaults: TeamSettings = TeamSettings()
    teams: dict[Name, Team] = Field(default_factory=dict)  # with `team_defaults` filled in
    limits: Limits = Limits()
    prices: PriceSettings = PriceSettings()
    history: HistorySettings = HistorySettings()
    telemetry: TelemetrySettings = TelemetrySettings()
    identity: Identity = Identity()
    notify: Annotated[tuple[Webhook, ...], OneOrMany] = ()

    def team(self, name: str) -> TeamSettings:
        return self.teams.get(name, self.team_defaults)

    @functools.cached_property
    def organization_of_team(self) -> dict[str, str]:
        return {
            team: name for name, organization in self.organizations.items() for team in organization.teams
        }

    def check_exposure(self) -> None:
        """Refuse to lend a provider key to anyone who can reach the port."""
        holders = [name for name, upstream in self.upstreams.items() if upstream.holds_credential]
        if holders and not self.teams and not is_loopback(self.listen.host):
            cause = (
                f"{self.listen.host} is not loopback, so anyone who can reach it could spend the key of "
                f"upstream {holders[0]}; add teams with keys, or listen on 127.0.0.1"
            )
            raise InvalidConfig([Problem(("listen", "host"), cause)])
        if holders and not self.teams and "*" in self.listen.cors_origins:
            cause = f"* would let any web page spend the key of upstream {holders[0]}; add teams with keys"
            raise InvalidConfig([Problem(("listen", "cors_origins"), cause)])

    @field_validator("timezone")
    @classmethod
    def _known_time_zone(cls, name: str) -> str:
        if name.upper() == "UTC":
            return "UTC"
        zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        if (zone := zones.get(name.lower().replace(" ", "_"))) is None:
            hint = suggestion(name, zones.values())
            raise ValueError(f"expected an IANA time zone, such as UTC or Europe/Berlin{hint}")
        return zone

    @field_validator("upstreams")
    @classmethod
    def _public_if_none(cls, upstreams: dict[str, Upstream]) -> dict[str, Upstream]:
        return upstreams or _public_upstreams()

    @field_validator("teams")
    @classmethod
    def _fill_in_defaults(cls, teams: dict[str, Team], info: ValidationInfo) -> dict[str, Team]:
        defaults = info.data.get("team_defaults") or TeamSettings()
        return {name: team.with_defaults(defaults) for name, team in teams.items()}

    @model_validator(mode="wrap")
    @classmethod
    def _validate(cls, data: Any, validate_fields: ModelWrapValidatorHandler[Self]) -> Self:
        unset = variable_problems(data)
        try:
            config = validate_fields(substitute_variables(data))
        except ValidationError as error:
            # A setting that lacks its variable is wrong in other ways too, which would only confuse.
            others = [each for each in reword(error, cls) if not any(map(each.overlaps, unset))]
            raise InvalidConfig([*unset, *others]) from None
        if problems := unset or list(config._problems_across_sections()):
            raise InvalidConfig(problems)
        config.check_exposure()
        return config

    def _problems_across_sections(self) -> Iterator[Problem]:
        hosts = {self.listen.host, self.admin.host}
        if self.listen.port == self.admin.port != 0 and (len(hosts) == 1 or hosts & {"0.0.0.0", "::"}):
            section = "admin" if "port" in self.admin.model_fields_set else "listen"
            yield Problem((section, "port"), f"listen and admin both have port {self.admin.port}")
        yield from model_problems(self.models, self.upstreams)
        yield from organization_problems(self.organizations, self.teams)
        yield from team_problems(self.teams, self.team_defaults.budgets)
        yield from identity_problems(self.identity, self.teams)
        yield from notify_problems(self.notify, self.teams)
