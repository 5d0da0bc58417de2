"""The routes that say what was spent: usage reports, and the calls behind them."""

import asyncio
import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, TypeVar
from zoneinfo import ZoneInfo

from aiohttp import web
from aiohttp.payload import IOBasePayload
from multidict import MultiMapping

from tokenweir.admin.access import json_reply
from tokenweir.admin.inputs import Input, validated
from tokenweir.budgets.focus import focus_dimensions, focus_pieces
from tokenweir.budgets.usage_report import (
    UsageReport,
    csv_pieces,
    is_in_ledger,
    json_pieces,
    parse_dimensions,
    report_days,
)
from tokenweir.errors import Code, Refusal
from tokenweir.history import reports
from tokenweir.history.periods import parse_period
from tokenweir.history.reader import CallFilter, Reader
from tokenweir.history.service import History
from tokenweir.server.gateway import Gateway
from tokenweir.store.ledger import DIMENSIONS

_T = TypeVar("_T")
_MOST_BYTES_IN_MEMORY = 8 * 1024 * 1024  # a longer report waits for its reader in a temporary file


class _UsageQuery(Input):
    start: date | None = None
    end: date | None = None
    team: str | None = None
    by: str = ",".join(DIMENSIONS)
    format: Literal["json", "csv", "focus"] = "json"


class _CallsQuery(Input):
    team: str | None = None
    user: str | None = None
    session: str | None = None
    model: str | None = None
    outcome: str | None = None
    waste: str | None = None
    trimmed: bool = False
    failed_on: str | None = None
    key: str | None = None
    tag: str | None = None
    start: str | None = None
    end: str | None = None
    limit: int = reports.DEFAULT_PAGE_CALLS
    cursor: str | None = None


@dataclass(frozen=True, slots=True)
class HistoryRoutes:
    """The handlers of /usage and /calls. Each `*_reply` can be confined to the team that is asking."""

    gateway: Gateway
    history: History

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/usage", self.usage),
            web.get("/calls", self.calls),
            web.get("/calls/{request_id}", self.call),
        ]

    async def usage(self, request: web.Request) -> web.Response:
        return await self.usage_reply(request.query)

    async def calls(self, request: web.Request) -> web.Response:
        return await self.calls_reply(request.query)

    async def call(self, request: web.Request) -> web.Response:
        return await self.call_reply(request.match_info["request_id"])

    async def usage_reply(self, query: Mapping[str, str], team: str | None = None) -> web.Response:
        asked, config = validated(_UsageQuery, dict(query)), self.gateway.setup.config
        start, end = report_days(asked.start, asked.end, config.timezone)
        by, shown_team = parse_dimensions(asked.by), _shown_team(asked.team, team)
        write: Callable[[UsageReport], Iterator[bytes]] = (
            json_pieces if asked.format == "json" else csv_pieces
        )
        if asked.format == "focus":
            by = focus_dimensions(by)
            write = functools.partial(focus_pieces, config=config, catalog=self.gateway.setup.planner.catalog)

        def reply(report: UsageReport) -> web.Response:
            headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
            if report.gaps.get("partial"):
                headers["x-tokenweir-partial"] = "true"
            if asked.format == "json":
                return web.Response(body=_body(write(report), "application/json"), headers=headers)
            headers["Content-Disposition"] = f'attachment; filename="usage-{start}-{end}.csv"'
            return web.Response(body=_body(write(report), "text/csv; charset=utf-8"), headers=headers)

        if is_in_ledger(by):
            rows = await self.gateway.budgets.balances.usage_totals(start, end, shown_team, by)
            return await asyncio.to_thread(reply, UsageReport(start, end, by, rows))
        if shown_team is not None and shown_team not in config.teams:
            await self.gateway.budgets.balances.usage_totals(end, end, shown_team, ())  # refuses a typo
        return await self._read(
            lambda reader: reply(reports.usage_report(reader, start, end, by)), shown_team, team
        )

    async def calls_reply(self, query: MultiMapping[str], team: str | None = None) -> web.Response:
        asked = validated(_CallsQuery, {name: value for name, value in query.items() if value})
        period = parse_period(asked.start, asked.end, ZoneInfo(self.gateway.setup.config.timezone))
        tags = reports.parse_tag_filters([text for text in query.getall("tag", ()) if text])
        wanted = CallFilter(period, asked.user, asked.session, asked.model, asked.outcome, tags, asked.waste)
        wanted = wanted._replace(trimmed=asked.trimmed, failed_on=asked.failed_on, key=asked.key)
        return await self._read(
            lambda reader: json_reply(reports.calls_json(reader, wanted, asked.limit, asked.cursor)),
            _shown_team(asked.team, team),
            team,
        )

    async def call_reply(self, request_id: str, team: str | None = None) -> web.Response:
        answer = await self._read(lambda reader: reports.call_json(reader, request_id), team, team)
        return json_reply(answer, 200 if "request_id" in answer else 404)

    async def _read(self, report: Callable[[Reader], _T], shown_team: str | None, asker: str | None) -> _T:
        try:
            return await self.history.read(report, shown_team)
        except Refusal as refusal:
            if asker is None or refusal.code != Code.STORE_UNAVAILABLE:
                raise
            # The cause names the operator's files and hosts.
            raise Refusal(refusal.code, "The history is unavailable. Try again later.") from None


def _shown_team(asked_for: str | None, asker: str | None) -> str | None:
    if asker is not None and asked_for not in (None, asker):
        raise Refusal(Code.ROUTE_NOT_ALLOWED, "A team sees its own calls alone. Leave out `team`.")
    return asked_for if asker is None else asker


def _body(pieces: Iterator[bytes], content_type: str) -> IOBasePayload:
    """The whole report, written before any of it is sent. So a slow reader holds up no database."""
    with contextlib.ExitStack() as on_error:
        file = on_error.enter_context(tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY))
        try:
            for piece in pieces:
                file.write(piece)
        except OSError as error:
            raise Refusal(
                Code.OVERLOADED,
                f"The report needs a temporary file, which cannot be written: {error.strerror}. "
                "Ask for fewer days or dimensions.",
            ) from None
        file.seek(0)
        on_error.pop_all()
    return IOBasePayload(file, content_type=content_type, filename=None)
