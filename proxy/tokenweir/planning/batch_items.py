"""Reads the items of a batch into its manifest. Each is counted as the ordinary call that it stands for.

This is slow for a large batch, so the functions here take and return values that can go to a side process.
"""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

from tokenweir.apis.batches import BATCH_APIS
from tokenweir.apis.fields import as_object, as_text
from tokenweir.apis.model_names import model_members
from tokenweir.apis.routes import find_route
from tokenweir.catalog import Surcharges
from tokenweir.catalog.names import LONGEST_NAME
from tokenweir.config import TeamSettings, Vendor
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import check_value_count, encode, parse_request
from tokenweir.planning.manifest import Extreme, ItemGroup, Manifest
from tokenweir.planning.plan import Plan
from tokenweir.planning.planner import Planner
from tokenweir.planning.request import RawRequest
from tokenweir.planning.targets import Target
from tokenweir.prompt import Json
from tokenweir.usage import BATCH

_BYTES_PER_TOKEN = 4
_QUOTED_CHARS = 100


class ItemSource(NamedTuple):
    """Where a batch's items come from, and where they may go."""

    vendor: Vendor
    team_name: str
    is_azure_path: bool = False
    model_name: str = ""  # where the batch's path names it
    hidden_input_allowance_tokens: int = 0
    may_rename: bool = True  # whether the items can still be given their models' names at the upstream
    stops_if_misrouted: bool = False  # since the lines that are read go on to the upstream at once
    resting: frozenset[Target] = frozenset()


class Misrouted(Refusal):
    """An item whose model is not served at the upstream that its batch goes to."""


class ReadItems(NamedTuple):
    """A manifest, after some more items."""

    manifest: Manifest
    renamed: bytes | None = None  # those items with other names for their models; None if none needs one
    file_id: str = ""  # if a submission names a file, in place of having items


def read_lines(source: ItemSource, manifest: Manifest, lines: bytes, planner: Planner) -> ReadItems:
    """Adds whole lines of a file to its manifest."""
    reader, written, is_renamed = _ItemReader(planner, source, manifest), lines.split(b"\n"), False
    for position, line in enumerate(written):
        if not line.removeprefix(codecs.BOM_UTF8).strip():
            continue
        manifest.items += 1
        try:
            check_value_count(line, planner.config.limits.max_values)
            if reader.read(item := parse_request(line)):
                written[position], is_renamed = encode(item), True
        except Refusal as refusal:
            if source.stops_if_misrouted and isinstance(refusal, Misrouted):
                raise
            manifest.note_fault(refusal)
    return ReadItems(manifest, b"\n".join(written) if is_renamed else None)


def read_submission(source: ItemSource, upstream: str | None, body: bytes, planner: Planner) -> ReadItems:
    """Reads the request that submits a batch. Raises Refusal if it cannot be parsed."""
    check_value_count(body, planner.config.limits.max_values)
    document = parse_request(body)
    submission, manifest = BATCH_APIS[source.vendor].read_submission(document), Manifest(upstream)
    if submission.file_id and submission.items:
        raise Refusal(Code.INVALID_REQUEST, "The batch has both a file and inline requests. Send one.")
    if not submission.file_id and not submission.items:
        raise Refusal(Code.INVALID_REQUEST, "The batch has no requests, and names no file. Add either.")
    reader, is_renamed = _ItemReader(planner, source, manifest), False
    for item in submission.items:
        manifest.items += 1
        try:
            is_renamed |= reader.read(as_object(item))
        except Refusal as refusal:
            manifest.note_fault(refusal)
    return ReadItems(manifest, encode(document) if is_renamed else None, submission.file_id)


def add_unread_item(manifest: Manifest, size_bytes: int) -> None:
    """Adds an item of which only the size is known, at the most that an item of that size can use."""
    manifest.items += 1
    guess = size_bytes // _BYTES_PER_TOKEN
    sizes = {"input_tokens": guess, "max_input_tokens": size_bytes, "longest_input_tokens": size_bytes}
    manifest.add(ItemGroup("", Surcharges((BATCH,)), uncapped_answers=1, **sizes))


def batch_targets(planner: Planner, source: ItemSource, model_name: str) -> list[Target]:
    """The model's targets that take batches. Bedrock and Vertex have batch APIs of their own."""
    listed = planner.router.targets(model_name, source.vendor, source.is_azure_path).listed
    upstreams = planner.config.upstreams
    return [each for each in listed if each.upstream and upstreams[each.upstream].api == source.vendor]


def target_at(planner: Planner, source: ItemSource, model_name: str, upstream: str | None) -> Target:
    """The model's target at an upstream. Raises Refusal if it has none there."""
    for target in batch_targets(planner, source, model_name):
        if target.upstream == upstream:
            return target
    raise Misrouted(
        Code.ROUTE_NOT_ALLOWED,
        f"The model '{model_name[:_QUOTED_CHARS]}' takes no batches at upstream '{upstream}', where this "
        "batch or its file is. A batch goes to one upstream: give each model a batch of its own.",
    )


class _ItemReader:
    """Adds items to a manifest."""

    def __init__(self, planner: Planner, source: ItemSource, manifest: Manifest) -> None:
        self._planner, self._source, self._manifest = planner, source, manifest
        self._api = BATCH_APIS[source.vendor]
        # Settings that leave an item as it is, so that its plan says what it asks for.
        self._team = TeamSettings(
            overflow="reject",
            lower_output_cap=False,
            hidden_input_allowance_tokens=source.hidden_input_allowance_tokens,
        )

    def read(self, item: Json) -> bool:
        """Returns whether it has changed the model's name in the item. Raises Refusal."""
        path, body = self._api.read_item(item)
        route, source = find_route("POST", path), self._source
        if route.kind == "free" and route.vendor == source.vendor:
            return False
        api = route.media_api if route.group == "images" else route.api
        if api is None or api.vendor != source.vendor:
            raise Refusal(
                Code.ROUTE_NOT_ALLOWED,
                f"tokenweir does not meter batches of '{path[:_QUOTED_CHARS]}'. To relay them unchecked, "
                "add the routes of batches and files to the team's pass_through.",
            )
        path_model = source.model_name or route.model_name
        raw = RawRequest(api, encode(body), self._team, path, path_model, team_name=source.team_name)
        parsed = self._planner.parse(raw)
        name, other_models = parsed.traits.model_name, tuple(parsed.prompt.other_models)
        if route.model_name and not source.model_name:  # a file that has yet to be given to a model
            name, target = "", Target(self._manifest.upstream, name)
        else:
            target = self._target(name, parsed.traits.targets)
        if path_model and (own := as_text(body.get("model")).removeprefix("models/")) not in ("", name):
            other_models += (own,)
        self._add(name, self._planner.plan(parsed, target)[0], other_models)
        return bool(name) and target.name != name and self._rename(body, name, target)

    def _target(self, model_name: str, preferred: Sequence[Target]) -> Target:
        manifest, planner = self._manifest, self._planner
        if manifest.upstream is None:
            usable = batch_targets(planner, self._source, model_name)
            ranked = sorted((each for each in preferred if each in usable), key=self._drawbacks)
            default = planner.router.default_upstream(self._source.vendor, self._source.is_azure_path)
            manifest.upstream = ranked[0].upstream if ranked else default
        return target_at(planner, self._source, model_name, manifest.upstream)

    def _drawbacks(self, target: Target) -> tuple[bool, ...]:
        source, upstream = self._source, self._planner.config.upstreams[target.upstream or ""]
        return not upstream.holds_credential, target in source.resting

    def _rename(self, body: Json, name: str, target: Target) -> bool:
        if not self._source.may_rename:
            raise Refusal(
                Code.ROUTE_NOT_ALLOWED,
                f"The model '{name[:_QUOTED_CHARS]}' has another name at its upstream, which the file "
                "lacks. Upload this model's items through the proxy, in a file of their own.",
            )
        members = model_members(body, self._source.vendor, target.name)
        body.update(members)
        return bool(members)

    def _add(self, model_name: str, plan: Plan, other_models: tuple[str, ...]) -> None:
        manifest, cap, answers = self._manifest, plan.cap, plan.traits.choices
        item = ItemGroup(
            model_name[:LONGEST_NAME],
            plan.surcharges._replace(price_context=batch_context(plan.surcharges.price_context)),
            input_tokens=plan.forwarded.tokens,
            max_input_tokens=plan.max_input_tokens,
            longest_input_tokens=plan.max_input_tokens,
            capped_answers=0 if cap.tokens is None else answers,
            cap_tokens=(cap.tokens or 0) * answers,
            uncapped_answers=answers if cap.tokens is None else 0,
            typical_output_tokens=cap.least_useful_tokens * answers,
        )
        if plan.expected:  # for images, which take no cap
            likely, most = plan.expected
            item.images, item.input_image_tokens = most.images, most.input_image_tokens
            item.cap_tokens, item.typical_output_tokens = most.output_tokens, likely.output_tokens
        manifest.add(item, tuple(name[:LONGEST_NAME] for name in other_models))
        if plan.limited_tokens > manifest.longest_input.tokens:
            manifest.longest_input = Extreme(plan.limited_tokens, manifest.items)
        if cap.tokens is None:
            manifest.first_uncapped = manifest.first_uncapped or manifest.items
        elif cap.tokens > manifest.largest_cap.tokens:
            manifest.largest_cap = Extreme(cap.tokens, manifest.items)
        if plan.surcharges.server_tools:
            manifest.first_with_hidden_input = manifest.first_with_hidden_input or manifest.items


def batch_context(price_context: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """A call's price context, in a batch. That takes the place of any service tier."""
    kept = [
        (name, value[:_QUOTED_CHARS])
        for name, value in price_context
        if name not in ("service_tier", BATCH[0])
    ]
    return (*kept, BATCH)
