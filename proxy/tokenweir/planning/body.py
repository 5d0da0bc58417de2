"""The body that goes upstream. Its output cap is written last, once the budgets have had their say."""

from msgspec import Struct, structs

from tokenweir.jsoncodec import encode, encode_members
from tokenweir.planning.plan import Plan
from tokenweir.prompt import Json


class CountRequest(Struct, frozen=True):
    """A request that asks the provider for its own count."""

    path: str
    body: bytes


class UpstreamBody(Struct, frozen=True):
    """The path and text that belong to a `Plan`, kept apart so that they can be freed while a stream runs."""

    path: str
    members: Json  # after any trim; a value that is `bytes` is already encoded
    as_sent: bytes | None  # the caller's own bytes, unless a trim has changed them
    written: Json  # top-level members that the proxy sets, apart from the cap
    cap_field: str | None = None  # the only name under which the upstream reads a cap, if it has one
    count_request: CountRequest | None = None  # set if the estimate is too close to the limit to tell
    model_parameter: str | None = None  # of the query, which is to have the model's name at the target

    @property
    def asks_for_usage(self) -> bool:
        """Whether the stream will have a usage event that the caller did not ask for."""
        return "stream_options" in self.written

    def is_like(self, other: "UpstreamBody") -> bool:
        """Whether both are rendered the same, given the same cap."""
        return (self.members, self.written, self.cap_field) == (other.members, other.written, other.cap_field)

    def cap_members(self, plan: Plan) -> Json:
        """The top-level members that set the plan's cap; none if the request's own cap stands."""
        if (cap_tokens := plan.cap.written_tokens) is None:
            return {}
        return plan.api.cap_members(self.members, cap_tokens, plan.model, self.cap_field)

    def render(self, plan: Plan) -> bytes:
        """The bytes to send. The caller's own stay as they are wherever that is possible."""
        changes = self.cap_members(plan) | self.written
        if self.as_sent is not None and not changes:
            return self.as_sent
        if self.as_sent is not None and self.members and self.members.keys().isdisjoint(changes):
            unclosed = memoryview(self.as_sent)[: self.as_sent.rindex(b"}")]
            return b"".join((unclosed, b",", encode(changes)[1:]))
        return encode_members(self.members | changes)

    def encoded(self, plan: Plan) -> "UpstreamBody":
        """A copy with the slow part of `render` done, which is quick to send to another process."""
        members = {
            name: value if name in plan.api.cap_fields else encode(value)
            for name, value in self.members.items()
        }
        return structs.replace(self, members=members)
