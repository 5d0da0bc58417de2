"""Where prices come from, beside those of each model."""

from tokenweir.config.values import Section


class PriceSettings(Section):
    """The `prices` section."""
