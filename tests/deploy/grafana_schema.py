"""Checks a dashboard against the models that Grafana generates from its schema and publishes in its SDK.

The SDK's own `from_json` checks nothing, so this walks the JSON along the models' annotations.
"""

import enum
import re
import types
import typing

from grafana_foundation_sdk.models import bargauge, dashboard, prometheus, stat, timeseries

PLUGINS = {"bargauge": bargauge, "stat": stat, "timeseries": timeseries}


def problems_of(board):
    """What the schema does not allow. It leaves a panel's options and queries to their plugins' schemas."""
    yield from _problems(board, dashboard.Dashboard, "dashboard")
    for panel in board["panels"]:
        plugin, place = PLUGINS[panel["type"]], panel["title"]
        yield from _problems(panel["options"], plugin.Options, f"{place}.options")
        yield from _problems(panel["targets"], list[prometheus.Dataquery], f"{place}.targets")
        if custom := panel["fieldConfig"]["defaults"].get("custom"):
            yield from _problems(custom, plugin.FieldConfig, f"{place}.custom")


def _problems(value, kind, place):
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        yield from min(
            (list(_problems(value, each, place)) for each in arguments if _has_shape(value, each)),
            key=len,
            default=[f"{place}: {value!r}"],
        )
    elif not _has_shape(value, kind):
        yield f"{place}: {value!r}"
    elif origin is list:
        for number, item in enumerate(value):
            yield from _problems(item, arguments[0], f"{place}[{number}]")
    elif _is_model(kind):
        members = {name.removesuffix("_val"): hint for name, hint in typing.get_type_hints(kind).items()}
        for name, member in value.items():
            if hint := members.get(re.sub("(?=[A-Z])", "_", name).lower()):
                yield from _problems(member, hint, f"{place}.{name}")
            else:
                yield f"{place}: no member {name}"


def _has_shape(value, kind):
    if typing.get_origin(kind) is typing.Literal:
        return value in typing.get_args(kind)
    if isinstance(kind, enum.EnumType):
        return value in [each.value for each in kind]
    if kind is float:
        return isinstance(value, int | float)
    if kind.__module__.startswith("grafana_foundation_sdk"):
        return isinstance(value, dict)
    return isinstance(value, typing.get_origin(kind) or kind)


def _is_model(kind):
    return kind.__module__.startswith("grafana_foundation_sdk.models") and hasattr(kind, "from_json")
