"""The output tokens that OpenAI bills for one generated image."""

import math
import re

from tokenweir.apis.fields import as_text
from tokenweir.counting.media.files import Size
from tokenweir.prompt import Json

USUAL_SIZE = (1024, 1024)
_SIZE = re.compile(r"([1-9]\d{1,4})x([1-9]\d{1,4})")

# The token figures are those of https://developers.openai.com/api/docs/guides/image-generation.
FIRST_MODELS = re.compile(r"gpt-image-1|chatgpt-image")
_FIRST_TOKENS = {"low": (272, 408), "medium": (1056, 1584), "high": (4160, 6240)}  # square, and oblong
_LATER_MODELS = re.compile(r"gpt-image-2\.(\d+)")
_GRID_SIDES = {"low": 16, "medium": 48, "high": 96}
_LATER_GRID_SIDES = {"low": 16, "medium": 24, "high": 48, "xhigh": 64, "max": 96}
KNOWN_QUALITIES = tuple(_LATER_GRID_SIDES)
_FACTORS_FROM_2_6 = {"low": 4.2, "medium": 3.3}


def read_size(settings: Json) -> Size | None:
    """None where the model chooses the size."""
    found = _SIZE.fullmatch(as_text(settings.get("size")))
    return (int(found[1]), int(found[2])) if found else None


def image_tokens(model_name: str, size: Size, quality: str) -> int:
    """The tokens of one image. A quality that is not known counts as the highest."""
    if FIRST_MODELS.match(model_name):
        return _FIRST_TOKENS.get(quality, _FIRST_TOKENS["high"])[size != USUAL_SIZE]
    later = _LATER_MODELS.match(model_name)
    sides = _LATER_GRID_SIDES if later else _GRID_SIDES
    side = sides.get(quality, max(sides.values()))
    cells = side * max(1, round(side * min(size) / max(size)))
    factor = _FACTORS_FROM_2_6.get(quality, 1) if later and int(later[1]) >= 6 else 1
    return round(math.ceil(cells * (2_000_000 + size[0] * size[1]) / 4_000_000) * factor)
