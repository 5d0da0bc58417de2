"""How callers, their users and their sessions are recognised."""

from tokenweir.config.values import HeaderName, Section


class Identity(Section):
    """The `identity` section."""

    # Each is read where the proxy's own header is absent.
    user_header: HeaderName | None = None
    session_header: HeaderName | None = None
    record_users: bool = True  # false keeps users out of the log, the history and spans
