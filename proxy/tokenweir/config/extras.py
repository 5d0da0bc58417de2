"""The optional libraries that some settings need."""

from importlib.metadata import PackageNotFoundError, distribution


def require_extra(setting: str, extra: str, *libraries: str) -> None:
    """Raises ValueError, with the command that installs `extra`, if one of its libraries is missing."""
    try:
        for library in libraries:
            distribution(library)
    except PackageNotFoundError:
        raise ValueError(
            f"{setting} needs tokenweir[{extra}]; in a clone of tokenweir, run pip install '.[{extra}]'"
        ) from None
