"""The phases of a call, and what the caller's hanging up does and costs in each."""

from msgspec import Struct


class Phase(Struct, frozen=True):
    """How far a call has got."""

    hang_up_ends_it: bool  # otherwise the call carries on without its caller
    is_billed: bool  # if it ends here, by a hang-up, a timeout or a shutdown, it pays an estimate


# Reading, planning, and waiting for a hold.
PREPARING = Phase(hang_up_ends_it=True, is_billed=False)
# Nothing has been sent yet.
CONNECTING = Phase(hang_up_ends_it=True, is_billed=False)
# A provider bills a plain call even if we hang up, so we stay to learn its usage.
AWAITING_REPLY = Phase(hang_up_ends_it=False, is_billed=True)
# From the request of a stream to its last event. Hanging up stops the model.
STREAMING = Phase(hang_up_ends_it=True, is_billed=True)
# A large document has arrived, and a side process is reading the usage in it.
READING_USAGE = Phase(hang_up_ends_it=False, is_billed=True)
# The charge is being written.
SETTLING = Phase(hang_up_ends_it=False, is_billed=False)
# The charge is written, and a plain reply is on its way to the caller.
RESPONDING = Phase(hang_up_ends_it=True, is_billed=False)
# A WebSocket notices either side's end by itself, and passes it on.
WEBSOCKET = Phase(hang_up_ends_it=False, is_billed=False)
