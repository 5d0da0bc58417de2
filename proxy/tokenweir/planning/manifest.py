"""What the items of a batch ask for, in figures: enough to check and hold the batch, and no prompt text.

A file's manifest is made as the file is uploaded, and stored until a batch names the file. So it holds facts,
and the team's rules and the prices are applied to it at submission. Its fields are a stored format.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from tokenweir.catalog import Surcharges
from tokenweir.config import TeamSettings
from tokenweir.errors import Code, ContextOverflow, Refusal
from tokenweir.planning.rules import model_refusal

_MOST_GROUPS = 500
_MOST_OTHER_MODELS = 100


@dataclass(slots=True)
class ItemGroup:
    """Items that are billed at the same rates, and the sums of their tokens."""

    model_name: str  # empty where the batch's path names the model
    surcharges: Surcharges = field(default_factory=Surcharges)
    items: int = 1
    input_tokens: int = 0  # the best guess
    max_input_tokens: int = 0  # with margins, and allowances for hidden input
    longest_input_tokens: int = 0  # of one item, which decides whether a long-context rate can apply
    capped_answers: int = 0
    cap_tokens: int = 0
    uncapped_answers: int = 0
    typical_output_tokens: int = 0
    images: int = 0  # to be drawn
    input_image_tokens: int = 0  # of `max_input_tokens`, where images are drawn

    @property
    def key(self) -> tuple[str, Surcharges, int]:
        """Sizes go by powers of two, so that one long item does not raise the rates held for short ones."""
        return self.model_name, self.surcharges, max(self.longest_input_tokens, 2**14).bit_length()

    def add(self, other: "ItemGroup") -> None:
        self.items += other.items
        self.input_tokens += other.input_tokens
        self.max_input_tokens += other.max_input_tokens
        self.longest_input_tokens = max(self.longest_input_tokens, other.longest_input_tokens)
        self.capped_answers += other.capped_answers
        self.cap_tokens += other.cap_tokens
        self.uncapped_answers += other.uncapped_answers
        self.typical_output_tokens += other.typical_output_tokens
        self.images += other.images
        self.input_image_tokens += other.input_image_tokens


class Extreme(NamedTuple):
    """The largest figure of its kind, and the item that has it."""

    tokens: int = 0
    item: int = 0


@dataclass(slots=True)
class Manifest:
    """The items that have been read so far. They are numbered from 1, and 0 stands for none."""

    upstream: str | None = None  # where they go; the first item decides, unless that is known beforehand
    items: int = 0
    groups: list[ItemGroup] = field(default_factory=list)
    other_models: list[str] = field(default_factory=list)  # that items may fall back on or consult
    longest_input: Extreme = field(default_factory=Extreme)
    largest_cap: Extreme = field(default_factory=Extreme)
    first_uncapped: int = 0
    first_with_hidden_input: int = 0
    fault: tuple[Code, str] | None = None  # the first item that cannot be metered, and why

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(group.model_name for group in self.groups))

    def add(self, item: ItemGroup, other_models: tuple[str, ...] = ()) -> None:
        """Raises Refusal if the items are so unlike that the manifest would grow without bound."""
        key, others = item.key, list(dict.fromkeys([*self.other_models, *other_models]))
        group = next((group for group in self.groups if group.key == key), None)
        if len(others) > _MOST_OTHER_MODELS or (group is None and len(self.groups) == _MOST_GROUPS):
            raise Refusal(Code.REQUEST_TOO_LARGE, "The batch has too many kinds of item. Split it by model.")
        self.other_models = others
        if group is None:
            self.groups.append(item)
        else:
            group.add(item)

    def note_fault(self, refusal: Refusal) -> None:
        """Keeps why the latest item cannot be metered, unless an earlier one has a fault too."""
        self.fault = self.fault or (refusal.code, f"Item {self.items} of the batch: {refusal.message}")


def manifest_refusal(
    manifest: Manifest, team: TeamSettings, needs_caps: bool, cap_name: str
) -> Refusal | None:
    """What forbids the team this batch, its budgets apart. No item is edited, so a limit can only refuse."""
    if manifest.fault:
        return Refusal(*manifest.fault)
    for name in (*filter(None, manifest.model_names), *manifest.other_models):
        if refusal := model_refusal(name, team):
            return refusal
    if "images" not in team.allow_routes and any(group.images for group in manifest.groups):
        message = "This team may not draw images, in a batch either. Add images to its allow_routes."
        return Refusal(Code.ROUTE_NOT_ALLOWED, message)
    if manifest.first_with_hidden_input and team.hidden_input == "refuse":
        return Refusal(
            Code.ROUTE_NOT_ALLOWED,
            f"Item {manifest.first_with_hidden_input} of the batch adds input that cannot be counted "
            "beforehand, which this team may not use. Leave out its server-side tools and stored state, "
            "or ask the operator to set hidden_input: allow.",
        )
    longest, input_limit = manifest.longest_input, team.max_input_tokens
    if team.overflow == "reject" and input_limit and longest.tokens > input_limit:
        remedy = f"This team's max_input_tokens sets this limit. Shorten item {longest.item} of the batch."
        return ContextOverflow(longest.tokens, input_limit, remedy)
    return _cap_refusal(manifest, team.max_output_tokens, needs_caps, cap_name)


def _cap_refusal(manifest: Manifest, team_cap: int | None, needs_caps: bool, cap_name: str) -> Refusal | None:
    if manifest.first_uncapped and (needs_caps or team_cap):
        reason = "is under a hard budget" if needs_caps else f"has a max_output_tokens of {team_cap}"
        return Refusal(
            Code.INVALID_REQUEST,
            f"Item {manifest.first_uncapped} of the batch has no output cap, and this team {reason}. "
            f"Set {cap_name} on every item.",
        )
    if team_cap and manifest.largest_cap.tokens > team_cap:
        return Refusal(
            Code.INVALID_REQUEST,
            f"Item {manifest.largest_cap.item} of the batch has an output cap of "
            f"{manifest.largest_cap.tokens} tokens, and this team's max_output_tokens is {team_cap}. "
            f"Lower its {cap_name}.",
        )
    return None
