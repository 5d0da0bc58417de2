"""What an attempt teaches later calls: its target's health and quirks, and where its response is kept."""

import time
from collections.abc import Hashable

from tokenweir.catalog import is_glob
from tokenweir.planning.plan import NO_HINTS, Hints, Plan
from tokenweir.planning.request import Traits
from tokenweir.planning.targets import Target
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.store.owners import RESPONSE_SECONDS, Owner
from tokenweir.upstreams.outcomes import Outcome, asked_rest_seconds
from tokenweir.usage import Usage


def report_health(call: Call, attempt: Attempt) -> None:
    """Rests the attempt's target, or ends its rest. A stream says nothing of it until there is output."""
    target, health = attempt.plan.target, call.gateway.health
    if target.entry is None:
        return
    outcome = attempt.outcome
    if outcome.rests_target:
        headers = attempt.reply.headers if attempt.reply else {}
        is_typo = outcome is Outcome.MODEL_MISSING and is_glob(target.entry)
        seconds = asked_rest_seconds(headers, attempt.error_text, time.time())
        health.failed(target, attempt.started, seconds, is_typo)
    elif outcome is Outcome.UNDER_WAY and attempt.meter.is_opening:
        return
    elif outcome is not Outcome.BROKEN:
        health.succeeded(target, attempt.started)
    health.end(call)


async def remember_owner(call: Call, attempt: Attempt) -> None:
    """Notes in the store which target made a response or a container, where a later call could not tell."""
    plan, reply = attempt.plan, attempt.meter.reply
    object_id = reply.response_id or reply.container_id
    if not object_id or attempt.is_owner_known or not plan.traits.is_stored:
        return
    attempt.is_owner_known = True
    upstream = plan.target.upstream or ""
    is_elsewhere = upstream != call.setup.router.default_upstream(call.api, call.route.is_azure)
    if len(plan.traits.targets) > 1 or (is_elsewhere and call.principal.settings.pass_through):
        owner = Owner(upstream, plan.target.name)
        await call.gateway.owners.remember(call.principal.team, object_id, owner, RESPONSE_SECONDS)


def remember_quirks(call: Call, plan: Plan) -> None:
    """Keeps what made an attempt succeed. Only then, so that no caller's error can teach the proxy."""
    if plan.hints.quirks != NO_HINTS.quirks:
        call.gateway.quirks.remember(_quirks_key(call, plan.traits, plan.target), plan.hints.quirks)


def learn_from_reply(call: Call, attempt: Attempt, usage: Usage) -> None:
    """Keeps the service tier, the response's size and the deployment's model that a billed reply names."""
    plan, reply = attempt.plan, attempt.meter.reply
    if usage.price_context:
        tiers = call.setup.planner.catalog.unasked_tiers
        tiers.note_reply(plan.model.upstream, plan.surcharges.price_context, usage.price_context)
    if reply.response_id:
        inherited_tokens = max(0, usage.total_tokens - plan.unrepeated_tokens)
        call.gateway.response_sizes.remember((call.principal.team, reply.response_id), inherited_tokens)
    is_deployment = plan.model.provider == "azure" or (call.route.is_azure and not plan.target.entry)
    if is_deployment and reply.model and plan.target.upstream:
        call.setup.planner.catalog.learn_deployment(plan.target.upstream, plan.target.name, reply.model)


def known_hints(call: Call, traits: Traits, target: Target) -> Hints:
    """What earlier calls have shown of this target, and of the response that the request continues."""
    gateway, previous = call.gateway, traits.previous_response_id
    stored_tokens = gateway.response_sizes.find((call.principal.team, previous)) if previous else None
    quirks = gateway.quirks.find(_quirks_key(call, traits, target)) if gateway.quirks else None
    return Hints(stored_tokens, quirks or NO_HINTS.quirks) if previous or quirks else NO_HINTS


def _quirks_key(call: Call, traits: Traits, target: Target) -> Hashable:
    api_version = call.request.query.get("api-version")
    return target.upstream, target.name, call.route.path, api_version, traits.has_data_sources
