"""Where prices come from, beside those of each model."""

from typing import Annotated, Any

from pydantic import BeforeValidator, field_validator

from tokenweir.config.addresses import is_http_url
from tokenweir.config.models import PriceList
from tokenweir.config.values import PositiveSeconds, Section

# Named here because importing genai-prices takes most of a second.
PRICE_LIST_URL = "https://genai-prices.pydantic.dev/v1/prices"


def _off_is_none(value: Any) -> Any:
    return None if str(value).strip().lower() in ("false", "off", "no", "never") else value


class PriceSettings(Section):
    """The `prices` section."""

    unknown_model: PriceList | None = None
    refresh: Annotated[PositiveSeconds | None, BeforeValidator(_off_is_none)] = None
    url: str = PRICE_LIST_URL

    @field_validator("url")
    @classmethod
    def _http_url(cls, url: str) -> str:
        if not is_http_url(url):
            raise ValueError(f"expected an http:// or https:// URL, such as {PRICE_LIST_URL}")
        return url
