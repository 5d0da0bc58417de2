"""Image generation and editing: OpenAI's API, which xAI and OpenRouter follow, and Bedrock's models."""

from tokenweir.apis.fields import as_list, as_object, as_text, count_in
from tokenweir.apis.image_tokens import FIRST_MODELS, KNOWN_QUALITIES, USUAL_SIZE, image_tokens, read_size
from tokenweir.apis.media.base import (
    CountText,
    Expected,
    MediaApi,
    MediaReply,
    Used,
    files_in,
    read_tokens,
    with_units,
)
from tokenweir.catalog.model import Model
from tokenweir.counting.media.files import Size
from tokenweir.prompt import Json, Prompt
from tokenweir.usage import Usage

# The token figures are those of https://developers.openai.com/api/docs/guides/image-generation.
_PARTIAL_IMAGE_TOKENS = 100
_INPUT_IMAGE_TOKENS = 323
_MOST_INPUT_IMAGE_TOKENS = {"low": 600, "high": 6_600}  # by `input_fidelity`

_LARGEST_AUTO_SIZE = (1920, 1920)  # the pixels of 2560 by 1440, past which a size must be asked for
_MOST_TEXT_TOKENS = 1000  # that a model writes as it plans an image
_GIF_FRAMES = 9
_INPUT_FIELDS = ("images", "image", "mask", "input_references", "previous_request_id", "encrypted_edit_state")


class ImagesReply(MediaReply):
    """Counts the images in a reply. A stream has an event, and a usage, for each."""

    def __init__(self) -> None:
        super().__init__()
        self._images: int | None = None

    def read_result(self, document: Json) -> None:
        kind = as_text(document.get("type"))
        if kind and not kind.endswith(".completed"):
            self.has_other_output |= kind.endswith(".partial_image")
            return
        if kind or not document.keys().isdisjoint(("data", "images", "artifacts")):
            listed = as_list(document.get("data") or document.get("images") or document.get("artifacts"))
            self._images = (self._images or 0) + (1 if kind else sum(map(_is_image, listed)))
            self.has_other_output = self.usage_is_final = True
        if usage := read_tokens(document.get("usage")):
            if not any(
                name.startswith(("output_tokens_", "completion_tokens_")) for name in document["usage"]
            ):
                usage.output_image_tokens = usage.output_tokens
            self.usage = self.usage or Usage()
            self.usage.add(usage)

    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        likely, images = expected.likely, self._images
        if images is None or (images < likely.images and not is_complete):
            reported = self.usage if is_complete else None
            return Used(reported or Usage(), with_units(reported or likely, likely), bool(reported))
        output_tokens = likely.output_tokens * images // likely.images
        drawn = Usage(
            likely.uncached_input_tokens,
            output_tokens=output_tokens,
            input_image_tokens=likely.input_image_tokens,
            output_image_tokens=output_tokens,
            images=images,
        )
        return Used(with_units(self.usage, drawn), with_units(self.usage or drawn, drawn), bool(self.usage))


class Images(MediaApi):
    """Requests to `/v1/images/generations`, `edits` and `variations`."""

    name = "images"
    reply = ImagesReply
    has_early_output = False

    def read(self, body: Json) -> Prompt:
        prompt = super().read(body)
        if body.get("output_format") == "svg":  # a text model writes it, from an image that is drawn first
            author = as_text(as_object(body.get("svg")).get("model") or body.get("svg[model]"))
            prompt.hidden_input, prompt.other_models = ("svg",), (author,) if author else ()
        return prompt

    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected:
        images, text_tokens = max(1, self._images_asked(fields)), count_text(as_text(fields.get("prompt")))
        inputs = len(files_in(fields)) or sum(len(as_list(fields.get(name))) for name in _INPUT_FIELDS)
        frames = count_in(fields, "frame_count") or _GIF_FRAMES if fields.get("output_format") == "gif" else 1
        partial_tokens = min(count_in(fields, "partial_images"), 3) * _PARTIAL_IMAGE_TOKENS

        def usage(input_image_tokens: int, size: Size, quality: str, written_tokens: int) -> Usage:
            drawn_tokens = images * (frames * image_tokens(model.base_name, size, quality) + partial_tokens)
            return Usage(
                text_tokens + inputs * input_image_tokens,
                output_tokens=drawn_tokens + images * written_tokens,
                input_image_tokens=inputs * input_image_tokens,
                output_image_tokens=drawn_tokens,
                images=images,
            )

        size, quality = read_size(fields), as_text(fields.get("quality"))
        has_low_fidelity = FIRST_MODELS.match(model.base_name) and fields.get("input_fidelity") != "high"
        writes_no_text = model.base_name in ("gpt-image-1", "gpt-image-1-mini")
        most = usage(
            _MOST_INPUT_IMAGE_TOKENS["low" if has_low_fidelity else "high"],
            size or _LARGEST_AUTO_SIZE,
            quality,
            0 if writes_no_text else _MOST_TEXT_TOKENS,
        )
        most.uncached_input_tokens += text_tokens // 4 + 32  # the prompt is framed, in an unknown way
        usual_quality = quality if quality in KNOWN_QUALITIES else "high"
        return Expected(usage(_INPUT_IMAGE_TOKENS, size or USUAL_SIZE, usual_quality, 0), most)

    def _images_asked(self, fields: Json) -> int:
        return count_in(fields, "n")


class BedrockImages(Images):
    """A body for Nova Canvas, Titan or Stability on Bedrock's `invoke`."""

    vendor = "bedrock"

    def _images_asked(self, fields: Json) -> int:
        return count_in(as_object(fields.get("imageGenerationConfig")), "numberOfImages")


def _is_image(item: object) -> bool:
    """False for one that a content filter has held back."""
    return type(item) is str or any(map(as_object(item).get, ("b64_json", "url", "base64")))
