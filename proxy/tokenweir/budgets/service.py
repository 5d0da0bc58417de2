"""Puts a store and the budgets on it together, from start-up to shutdown."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable

from tokenweir.budgets.accounts import Accounts
from tokenweir.budgets.admission import AdmissionControl
from tokenweir.budgets.balances import Balances
from tokenweir.budgets.lapses import Lapses
from tokenweir.budgets.long_holds import LongHolds
from tokenweir.budgets.maintenance import Maintenance
from tokenweir.budgets.request_rate import RequestRate
from tokenweir.config.schema import Config
from tokenweir.errors import Code, Refusal
from tokenweir.store.connection import StoreConnection
from tokenweir.store.keys import KeyStore
from tokenweir.store.ledger import Ledger, StoreError
from tokenweir.store.locations import ledger_at, spool_for
from tokenweir.store.timing import Timing, within

_COMMAND_DEADLINE_SECONDS = 5


class Budgets:
    """One process's budgets: `admission` for calls, `long_holds` for batches, `balances` for operators."""

    def __init__(
        self,
        config: Config,
        clock: Callable[[], float] = time.time,
        *,
        timing: Timing | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        """Raises ConfigError for a bad `store.url`. Nothing is opened until `start`."""
        ledger = ledger or ledger_at(config.store.url.get_secret_value())
        self._accounts = Accounts(config)
        self.store = StoreConnection(
            ledger, spool_for(ledger, config.store.spool_dir), clock, timing or Timing()
        )
        self.keys = KeyStore(self.store)
        self.admission = AdmissionControl(self.store, self._accounts)
        self.long_holds = LongHolds(self.store, self._accounts, self.admission)
        self.request_rate = RequestRate(self.store, self._accounts)
        self.lapses = Lapses(self.store)
        self.balances = Balances(self.store, self._accounts)
        self._maintenance = Maintenance(self.store, self._accounts, self.admission, self.keys, self.lapses)
        self._is_closed = False

    @classmethod
    @contextlib.asynccontextmanager
    async def for_command(cls, config: Config) -> AsyncIterator["Budgets"]:
        """The budgets for one command, which leaves the spool and the maintenance to the proxies."""
        budgets = cls(config, timing=Timing(store_deadline_seconds=_COMMAND_DEADLINE_SECONDS))
        ledger = budgets.store.ledger
        async with contextlib.AsyncExitStack() as opened:
            opened.push_async_callback(budgets.close)
            try:
                await budgets.store.check_shards()
                await within(_COMMAND_DEADLINE_SECONDS, ledger.check())
            except StoreError as error:
                message = f"The store at {ledger.location} is unavailable: {error}"
                raise Refusal(Code.STORE_UNAVAILABLE, message) from error
            budgets.store.mark_up()
            yield budgets

    async def start(self) -> None:
        """Raises ConfigError for a store that can never work. One that is down is tried until it is up."""
        async with contextlib.AsyncExitStack() as on_error:
            on_error.push_async_callback(self.close)
            await self._maintenance.start()
            on_error.pop_all()

    async def close(self) -> None:
        """Writes or spools what is queued. Holds that were never closed are left to lapse."""
        if not self._is_closed:
            self._is_closed = True
            await self._maintenance.stop()
            with contextlib.suppress(Refusal, StoreError):
                await within(self.store.timing.store_deadline_seconds, self.keys.save_uses(at_once=True))
            await self.store.close()

    def reconfigure(self, config: Config) -> None:
        """Applies new teams and limits. The store and the spool stay the same."""
        old, new = Accounts(self._accounts.config), self._accounts
        new.reconfigure(config)
        if self.store.ledger.is_shared and self.store.is_up:
            for team in {*old.configured_teams(), *new.configured_teams()}:
                if old.tenant_of_team(team) != new.tenant_of_team(team):
                    self.admission.pause_team(team)
        self._maintenance.run_now()
