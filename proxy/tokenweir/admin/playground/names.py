"""What a name in the playground stands for, a model or a tokenizer, and how far its count can be trusted."""

import functools
from typing import NamedTuple

from tokenweir.catalog import Model, is_glob
from tokenweir.config import ModelSettings
from tokenweir.config.problems import closest
from tokenweir.counting.counters import Counters
from tokenweir.counting.tiktoken_vocabulary import SHIPPED
from tokenweir.planning.planner import Planner

_KEPT_TOKENIZERS = 3  # beside those that the proxy has loaded; each can take 200 MB
_LEAST_LIKENESS = 0.75
_FOLDER_STARTS = ("/", "./", "../", "~")


class Named(NamedTuple):
    """A name, with the planner that knows it."""

    name: str
    planner: Planner
    is_tokenizer: bool = False  # so no call can name it, and no budget applies
    problem: str | None = None  # why the tokenizer that it names is not used


class Doubt(NamedTuple):
    """What a reader should know about a count. With a `problem`, it is not that model's count at all."""

    problem: str | None = None
    caveat: str | None = None


def model_names(planner: Planner) -> list[str]:
    """The configured names, then the published ones."""
    configured = [name for name in planner.config.models if not is_glob(name)]
    return list(dict.fromkeys([*configured, *(name for _, name in planner.catalog.published_names())]))


class Names:
    """Lets a tokenizer stand for a model, as `tokenweir count` does, if this machine has it already.

    A page may not make the proxy download a vocabulary of its choice, or read a folder.
    """

    def __init__(self) -> None:
        self._planner_with = functools.lru_cache(_KEPT_TOKENIZERS)(_planner_with)

    def find(self, name: str, planner: Planner) -> Named:
        """It may read the disk."""
        if name in planner.config.models:
            return Named(name, planner)
        is_loaded = name in SHIPPED or any(
            model.tokenizer == name for model in planner.catalog.configured_models()
        )
        is_files = name.startswith(("hf:", *_FOLDER_STARTS))
        if is_loaded and name not in ("claude", "gemini"):
            return Named(name, self._planner_with(name, planner, planner.counters), is_tokenizer=True)
        if name.startswith("hf:") and _is_in_hub_cache(name.removeprefix("hf:")):
            return Named(name, self._planner_with(name, planner, None), is_tokenizer=True)
        return Named(name, planner, is_files, _not_here(name) if is_files else None)


def doubt_about(named: Named, model: Model) -> Doubt:
    planner = named.planner
    if problem := named.problem or planner.counters.load_error(model):
        return Doubt(problem)
    if named.is_tokenizer:
        return Doubt()
    has_limit = bool(model.context_window or model.max_input_tokens)
    has_price = model.prices is not None and model.prices.basis != "assumed"
    if not (has_limit or named.name in planner.config.models):
        like = closest(named.name, model_names(planner), _LEAST_LIKENESS)
        advice = f"Did you mean {like}?" if like else "Describe it under `models` in the configuration."
        if model.tokenizer is None and not has_price:
            return Doubt(f"No model of this name is known. {advice}")
        if like or model.tokenizer:
            return Doubt(caveat=f"This name has no known window, so its tokenizer is a guess. {advice}")
    if model.tokenizer is None:
        return Doubt(caveat="Its tokenizer is not known, so this is rough. `tokenweir probe` can find it.")
    return Doubt()


def _planner_with(tokenizer: str, planner: Planner, counters: Counters | None) -> Planner:
    models = {tokenizer: ModelSettings(tokenizer=tokenizer)} | planner.config.models
    return Planner(planner.config.model_copy(update={"models": models}), counters)


def _is_in_hub_cache(repository: str) -> bool:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        return isinstance(try_to_load_from_cache(repository, "tokenizer.json"), str)
    except HFValidationError:
        return False


def _not_here(tokenizer: str) -> str:
    if tokenizer.startswith("hf:"):
        return (
            "This tokenizer is not on the proxy's machine, and the playground downloads none. "
            "Use it there once with `tokenweir count`, or name it under `models`."
        )
    return "The playground reads no folder that the configuration does not name. Use `tokenweir count`."
