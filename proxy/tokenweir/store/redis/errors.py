"""From the errors of redis-py to the store's own."""

import contextlib
from collections.abc import Iterator

from redis.exceptions import AuthenticationError, RedisClusterException, RedisError

from tokenweir.store.ledger import StoreError

# uvloop raises RuntimeError for a write to a connection that has just closed.
FAILURES = (RedisError, RedisClusterException, OSError, RuntimeError, UnicodeError)


class WrongCredentials(StoreError):
    """Redis refused the user name or password."""


def store_error(error: Exception) -> StoreError:
    if isinstance(error, AuthenticationError) or isinstance(error.__cause__, AuthenticationError):
        return WrongCredentials("it refused the user name or password")
    # After this phrase, a pipeline's error quotes the command, which can hold users' names.
    return StoreError(str(error).rpartition("caused error: ")[2][:300] or type(error).__name__)


@contextlib.contextmanager
def as_store_errors() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise store_error(error) from error
