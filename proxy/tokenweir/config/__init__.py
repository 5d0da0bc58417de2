"""The YAML configuration: its schema, and a loader that names the line of each mistake."""

from tokenweir.config.addresses import is_loopback
from tokenweir.config.loader import load_config
from tokenweir.config.models import (
    ModelFacts,
    ModelSettings,
    PriceList,
    TargetSettings,
    Upstream,
    UpstreamApi,
    Vendor,
)
from tokenweir.config.schema import Config, Limits
from tokenweir.config.teams import Budget, Overflow, Period, RateLimits, TeamSettings, TrimStrategy, Unit

__all__ = [
    "Budget",
    "Config",
    "Limits",
    "ModelFacts",
    "ModelSettings",
    "Overflow",
    "Period",
    "PriceList",
    "RateLimits",
    "TargetSettings",
    "TeamSettings",
    "TrimStrategy",
    "Unit",
    "Upstream",
    "UpstreamApi",
    "Vendor",
    "is_loopback",
    "load_config",
]
