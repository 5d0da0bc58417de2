"""The parts of a gateway that exist only if the configuration asks for them.

Each is imported when it is first needed, so a proxy without it starts no slower.
"""

from typing import TYPE_CHECKING

from tokenweir.config import Config
from tokenweir.samples import Sample
from tokenweir.server.batches import has_batches

if TYPE_CHECKING:
    from tokenweir.auth.sign_in import SignIn
    from tokenweir.notify.notifier import Notifier
    from tokenweir.server.batches.service import Batches
    from tokenweir.server.gateway import Gateway
    from tokenweir.server.price_refresh import PriceRefresh


class OptionalServices:
    """Sign-in, budget warnings, the refreshing of prices, and batches."""

    def __init__(self) -> None:
        self.sign_in: SignIn | None = None
        self.notifier: Notifier | None = None
        self.price_refresh: PriceRefresh | None = None
        self.batches: Batches | None = None

    def renew_sign_in(self, config: Config) -> "SignIn | None":
        """A reload keeps the issuer's keys, in case the issuer is down just now."""
        earlier, self.sign_in = self.sign_in, None
        if config.identity.jwt:
            from tokenweir.auth.sign_in import SignIn

            self.sign_in = SignIn(config.identity.jwt, earlier)
        return self.sign_in

    def configure(self, gateway: "Gateway") -> None:
        """Starts what the gateway's configuration newly asks for, and hands it to what runs already."""
        config = gateway.setup.config
        if config.notify and not self.notifier:
            from tokenweir.notify.notifier import Notifier

            self.notifier = Notifier(gateway.budgets)
        if config.prices.refresh and not self.price_refresh:
            from tokenweir.server.price_refresh import PriceRefresh

            self.price_refresh = PriceRefresh()
        if not self.batches and has_batches(config):
            from tokenweir.server.batches.service import Batches

            self.batches = Batches(gateway)
            self.batches.start()
        if self.notifier:
            self.notifier.reconfigure(config)
        if self.price_refresh:
            self.price_refresh.configure(config.prices, gateway.setup.planner.catalog)

    async def close(self) -> None:
        """Batches go first, since their last charges may still raise a warning."""
        for service in (self.batches, self.notifier, self.price_refresh, self.sign_in and self.sign_in.keys):
            if service:
                await service.close()

    def samples(self) -> tuple[Sample, ...]:
        services = (self.sign_in, self.notifier, self.price_refresh, self.batches)
        return tuple(sample for service in services if service for sample in service.samples())
