"""One page of a long list."""

import math
from collections.abc import Sequence
from typing import TypeVar

from tokenweir.prompt import Json

_T = TypeVar("_T")


def page_of(items: Sequence[_T], page: int, size: int) -> tuple[Sequence[_T], Json]:
    """The items to show, and the members that say where they stand. A page past the last is the last."""
    pages = max(1, math.ceil(len(items) / size))
    page = min(page, pages)
    return items[(page - 1) * size : page * size], {"found": len(items), "page": page, "pages": pages}
