"""One request to one upstream, and how far it got."""

import time
from typing import get_args

from msgspec import Struct, field

from tokenweir.apis.meter import ReplyMeter
from tokenweir.apis.overflow import TooLong, read_too_long
from tokenweir.budgets.demand import Charge
from tokenweir.config.models import Cloud
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import encode
from tokenweir.planning.plan import Plan
from tokenweir.server.phases import Phase
from tokenweir.upstreams.client import Handshake, UpstreamReply
from tokenweir.upstreams.outcomes import Outcome, outcome_of_error, status_of_event

_ERROR_BYTES = 4096  # of a provider's error, that are read for its cause
_UNFINISHED = (Outcome.TIMEOUT, Outcome.FIRST_BYTE_TIMEOUT, Outcome.ABANDONED)


class Attempt(Struct):
    """What has happened to one request upstream. Its outcome and cost follow from these facts."""

    plan: Plan  # with the cap as it was sent
    meter: ReplyMeter
    started: float = field(default_factory=time.monotonic)
    reply: UpstreamReply | Handshake | None = None  # once its headers have come
    is_relayed: bool = False  # its reply goes to the caller as it arrives, and not as a whole
    unsent: bytes = b""  # not yet passed to the caller: a plain reply's body, or a stream's opening events
    first_token_seconds: float | None = None
    is_complete: bool = False  # the reply was read to its end
    failure: Refusal | None = None  # of the connection, or of a limit on the reply
    failed_as: Outcome | None = None
    is_owner_known: bool = False  # the store has been told which target made its response

    has_ended: bool = False
    seconds: float = 0
    charge: Charge | None = None

    @property
    def has_error_status(self) -> bool:
        return self.reply is not None and self.reply.status >= 300

    @property
    def error_text(self) -> str:
        """The start of the provider's error, whether it came under an error status or inside a 200."""
        error = self.unsent if self.has_error_status else encode(self.meter.reply.error)
        return error[:_ERROR_BYTES].decode(errors="replace")

    @property
    def too_long(self) -> TooLong | None:
        """The provider's figures, if it refused the prompt as too long."""
        return read_too_long(400, self.error_text.encode()) if self.outcome is Outcome.TOO_LONG else None

    @property
    def outcome(self) -> Outcome:
        read = self.meter.reply
        if self.is_complete and not (read.error or self.failed_as):
            return Outcome.OK
        if self.reply and self.has_error_status:
            return self._outcome_of_refusal(self.reply)
        if read.error and self.meter.failed_before_output:
            return outcome_of_error(status_of_event(read.error), self.error_text)
        if self.failed_as or read.error:
            return self.failed_as or Outcome.BROKEN
        if read.usage_is_final:
            return Outcome.OK
        return Outcome.ABANDONED if self.has_ended else Outcome.UNDER_WAY

    def is_billed(self, last_phase: Phase) -> bool:
        """Whether the provider may bill it."""
        if self.plan.api.is_session:  # each of its responses is charged by itself
            return False
        if (outcome := self.outcome) in _UNFINISHED:
            return last_phase.is_billed and not (self.has_error_status or self.meter.failed_before_output)
        return outcome in (Outcome.OK, Outcome.BROKEN)

    def _outcome_of_refusal(self, reply: UpstreamReply | Handshake) -> Outcome:
        plan, aws_type = self.plan, reply.headers.get("x-amzn-ErrorType", "")
        is_claude_in_cloud = plan.api.vendor == "anthropic" and plan.model.provider in get_args(Cloud)
        return outcome_of_error(reply.status, self.error_text, aws_type, is_claude_in_cloud)

    def fail(self, failure: Refusal, outcome: Outcome) -> None:
        self.failure, self.failed_as = failure.without_frames(), outcome

    def note_first_token(self) -> None:
        if self.first_token_seconds is None and self.meter.has_output:
            self.first_token_seconds = time.monotonic() - self.started

    def end(self) -> None:
        self.has_ended, self.seconds = True, time.monotonic() - self.started
        self.meter.catch_up()
        if self.reply:
            self.reply.close()
