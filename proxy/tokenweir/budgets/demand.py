"""What the request's path tells the budgets, and what it hears back."""

from msgspec import Struct

from tokenweir.catalog.model import Rates
from tokenweir.planning.output_cap import OutputCap
from tokenweir.usage import Usage


class Caller(Struct, frozen=True):
    """Whose budgets a call counts against."""

    team: str
    key_name: str = ""
    user: str = ""
    session: str = ""


class Demand(Struct, frozen=True):
    """A call that asks to be admitted."""

    caller: Caller
    model: str  # one name for all spellings of a model, for `each: model` and the daily totals
    upstream: str
    input_tokens: int  # the best guess
    max_input_tokens: int  # with the margin, and the allowance for hidden input
    cap: OutputCap
    choices: int
    plain_rates: Rates | None  # None if the model has no price
    highest_rates: Rates | None


class Charge(Struct, frozen=True):
    """What a call used and cost."""

    usage: Usage
    cost_nano_usd: int
    estimated: bool = False
    is_priced: bool = True  # otherwise its cost is unknown, and counts as nothing
    requests: int = 1  # more for the items of a batch


class Remaining(Struct, frozen=True):
    """What the tightest budget of each unit has left; None where no budget has that unit."""

    nano_usd: int | None = None
    tokens: int | None = None


class Admission(Struct, frozen=True):
    """The terms on which the budgets let a call go."""

    cap: OutputCap  # the demand's, or a lower one that a hard budget can pay for
    remaining: Remaining
    would: str | None = None  # for an observed team: a refusal's code, or "lower_output_cap"
    waited_seconds: float = 0
