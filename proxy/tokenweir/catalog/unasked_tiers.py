"""Remembers the upstreams that serve calls on a dearer tier than the calls ask for."""

from tokenweir.usage import PriceContext

# An account's settings can choose each of these for a request that is silent.
_DEARER = frozenset({"priority", "fast", "ultrafast", "on_demand_priority", "us"})


class UnaskedTiers:
    """For each upstream, the dearer conditions that its replies have named of their own accord."""

    def __init__(self) -> None:
        self._by_upstream: dict[str | None, dict[str, str]] = {}

    def note_reply(self, upstream: str | None, asked: PriceContext, served: PriceContext) -> None:
        """A later reply on the standard tier changes nothing, since providers fall back to it when busy."""
        for key, value in served:
            if value.lower() in _DEARER and key not in dict(asked):
                self._by_upstream.setdefault(upstream, {})[key] = value

    def expected(self, upstream: str | None, asked: PriceContext) -> PriceContext:
        """What the request asks for, and where it is silent, what the upstream has chosen before."""
        unasked = self._by_upstream.get(upstream)
        return tuple((unasked | dict(asked)).items()) if unasked else asked
