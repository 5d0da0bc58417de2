"""Who is warned as a budget fills."""

from tokenweir.config.values import Section


class Webhook(Section):
    """One entry of `notify`."""
