"""Checking the queries and bodies that the admin routes take."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tokenweir.errors import Code, Refusal


class Input(BaseModel):
    """The base of a query or a body. A name that it does not know is refused."""

    model_config = ConfigDict(extra="forbid")


_InputT = TypeVar("_InputT", bound=Input)


def validated(kind: type[_InputT], data: Mapping[str, object]) -> _InputT:
    """Raises Refusal, which names each wrong field."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise Refusal(Code.INVALID_REQUEST, "; ".join(problems) + ".") from None
