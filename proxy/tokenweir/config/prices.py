"""Where prices come from, beside those of each model."""

from tokenweir.config.models import PriceList
from tokenweir.config.values import Section


class PriceSettings(Section):
    """The `prices` section."""

    unknown_model: PriceList | None = None
