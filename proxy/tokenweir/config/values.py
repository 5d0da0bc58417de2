"""The kinds of value in the configuration file, read as people write them."""

import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)

_EMPTY = (None, "")


class Section(BaseModel):
    """The base of every part of the file: frozen, and strict about unknown settings."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if data in _EMPTY:
            return {}
        if isinstance(data, Mapping) and any(value in _EMPTY for value in data.values()):
            return {key: value for key, value in data.items() if not cls._is_left_out(key, value)}
        return data

    @classmethod
    def _is_left_out(cls, key: str, value: object) -> bool:
        if value not in _EMPTY or (field := cls.model_fields.get(key)) is None:
            return False
        default = field.get_default(call_default_factory=True)
        return value is None or isinstance(default, Section | dict | tuple)

    @field_validator("*", mode="before")
    @classmethod
    def _not_blank(cls, value: Any) -> Any:
        """A section may be empty, but a blank limit or secret was probably forgotten."""
        if value == "":
            raise ValueError("has no value; give it one or remove the line")
        return value


_NUMBER = re.compile(
    r"(?P<digits>(?:[1-9]\d{0,2}(?:[,_' \u00a0\u202f]\d{3})+|\d+)(?:\.\d*)?|\.\d+)"
    r"(?P<exponent>e[-+]?\d{1,2})?\s*(?P<unit>[a-z%]*)",
    re.ASCII,
)
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "million": 10**6, "b": 10**9, "billion": 10**9}
_BYTES = {"": 1, "b": 1} | {
    letter + suffix: 1024**power for power, letter in enumerate("kmg", 1) for suffix in ("", "b", "ib")
}
_SECONDS: dict[str, int | Decimal] = {
    "ms": Decimal("0.001"),
    **dict.fromkeys(("", "s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
}


def _number(value: object, units: Mapping[str, int | Decimal], expected: str) -> Decimal:
    text = str(value).strip().lower()
    match = _NUMBER.fullmatch(text)
    if match and match["unit"] in units:
        digits = re.sub(r"[^\d.]", "", match["digits"])
        return Decimal(digits + (match["exponent"] or "")) * units[match["unit"]]
    if re.match(r"-\$?\d", text):
        raise ValueError("must not be negative")
    if re.fullmatch(r"[\d.]+,[\d,.]+", text):
        raise ValueError("a comma only separates thousands (1,000,000); write decimals with a point (0.5)")
    raise ValueError(f"expected {expected}")


def _usd(value: object) -> Decimal:
    bare = re.sub(r"(?i)^(?:us)?\$|^usd|(?:usd|\$)$", "", str(value).strip())
    return _number(bare, _MULTIPLES, "an amount in US dollars, such as 500, $0.25 or 1,000")


def _quantity(value: object) -> int:
    if isinstance(value, str) and re.fullmatch(r"\d{1,3}(?:\.\d{3})+", value.strip()):
        raise ValueError("a point does not separate thousands; write 128000, 128,000 or 128k")
    number = _number(value, _MULTIPLES, "a whole number, such as 4096, 128k or 1,000,000")
    if number != int(number):
        raise ValueError("expected a whole number")
    return int(number)


def _byte_size(value: object) -> int:
    return int(_number(value, _BYTES, "a size, such as 64MB or 512KB"))


def _seconds(value: object) -> float:
    return float(_number(value, _SECONDS, "a duration, such as 30, 30s, 500ms or 2m"))


def _percent(value: object) -> Decimal:
    return _number(value, {"": 1, "%": 1}, "a percentage, such as 10 or 7.5%")


def _weight(value: object) -> float:
    return float(_number(value, _MULTIPLES | {"%": 1}, "a number, such as 1, 2 or 0.5"))


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_words(value: object) -> object:
    return re.split(r"\s*,\s*", value.strip(", ")) if isinstance(value, str) else _as_list(value)


def _name(name: str) -> str:
    if not name or len(name) > 256 or not name.isprintable():
        raise ValueError("a name has 1 to 256 printable characters")
    return name


def _credential(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()  # a secret read from a file often ends in a newline
    if not text:
        raise ValueError("is empty; give it a value or remove the line")
    if not (text.isascii() and text.isprintable()):
        raise ValueError("holds a character that an HTTP header cannot carry")
    if re.fullmatch(r"\$[A-Z][A-Z0-9_]+", text):
        raise ValueError('an environment variable needs braces: "${NAME}"')
    return SecretStr(text)


def from_config_folder(path: Path, info: ValidationInfo, exists: Callable[[Path], bool]) -> tuple[Path, bool]:
    """Resolve a relative path from the folder of the file that names it, and say whether it is there."""
    folder: Path = (info.context or {}).get("folder", Path())
    try:
        resolved = (folder / path.expanduser()).resolve()
        return resolved, exists(resolved)
    except (OSError, RuntimeError) as error:  # RuntimeError: an unknown ~user, or a loop of links
        raise ValueError(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def read_key_file(path: Path) -> str:
    """The key in a file. Raises ValueError, which does not quote the file, if it holds none."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror}") from None
    if not text.strip():
        raise ValueError("the file is empty; put the key in it, and nothing else")
    return _credential(SecretStr(text)).get_secret_value()


def _path_segment(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.:-]*", name, re.ASCII):
        raise ValueError("expected an id of letters, digits and hyphens, such as us-east-1 or my-project")
    return name


def _header_name(name: str) -> str:
    name = name.removesuffix(":").lower()
    if not HEADER_NAME.fullmatch(name):
        raise ValueError("expected the name of a header, such as x-user-id")
    if re.search(r"^(?:proxy-)?authorization$|^cookie$|(?:api|tokenweir)-key$", name):
        raise ValueError("this header holds a key, which would then be recorded; name another")
    return name


def _pem_file(path: Path, info: ValidationInfo) -> Path:
    if "-----BEGIN" in str(path):
        raise ValueError("expected the path of a PEM file, not its contents")
    path, exists = from_config_folder(path, info, Path.is_file)
    if not exists:
        raise ValueError(f"there is no file {path}")
    return path


AnyCase = BeforeValidator(_lower_case)
OneOrMany = BeforeValidator(_as_list)
OneOrCommaSeparated = BeforeValidator(_as_words)

# The upper bounds keep every amount within the 64-bit integers of the stores.
Usd = Annotated[Decimal, Field(ge=0, le=10**9), BeforeValidator(_usd)]
Quantity = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_quantity)]
PositiveQuantity = Annotated[int, Field(gt=0, le=10**15), BeforeValidator(_quantity)]
ByteSize = Annotated[int, Field(gt=0), BeforeValidator(_byte_size)]
Seconds = Annotated[float, Field(ge=0), BeforeValidator(_seconds)]
PositiveSeconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
Weight = Annotated[float, Field(ge=0, le=10**9), BeforeValidator(_weight)]
Percent = Annotated[Decimal, Field(ge=0, le=1000), BeforeValidator(_percent)]
Port = Annotated[int, Field(ge=0, le=65535), BeforeValidator(_quantity)]
Name = Annotated[str, AfterValidator(_name)]
PathSegment = Annotated[str, AfterValidator(_path_segment)]
HeaderName = Annotated[str, AfterValidator(_header_name)]
PemFile = Annotated[Path, AfterValidator(_pem_file)]
Credential = Annotated[SecretStr, AfterValidator(_credential)]
