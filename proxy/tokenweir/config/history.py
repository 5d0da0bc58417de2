"""Where the record of each call is kept, and for how long."""

from tokenweir.config.values import Section


class HistorySettings(Section):
    """The `history` section."""
