"""Where a request names its model, and the same request under the model's name at a target."""

import re
from urllib.parse import quote, unquote

from tokenweir.apis.cloud_paths import VERTEX_ROOT
from tokenweir.apis.fields import as_list, as_object, as_text
from tokenweir.apis.media.forms import is_form
from tokenweir.config import Vendor
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import check_value_count, encode, parse_request, top_level
from tokenweir.prompt import Json

_AZURE_PREFIX = re.compile(r"/openai(?:/v1|/deployments/[^/]+)?(?=/)", re.IGNORECASE)
_NAME_IN_PATH = re.compile(
    r"^/openai/deployments/(?P<azure>[^/]+)|^/v1(?:beta|alpha)?/(?:models|tunedModels)/(?P<gemini>[^/:]+)"
    rf"|^{VERTEX_ROOT}/(?:publishers/[^/]+/models|endpoints)/(?!count-tokens:)(?P<vertex>[^/:]+)"
    r"|^/model/(?P<bedrock>[^/]+)",
    re.IGNORECASE,
)
_BOUNDARY = re.compile(r'boundary="?([^";]+)')


def model_in_path(path: str) -> str | None:
    found = _NAME_IN_PATH.match(path)
    return unquote(found[found.lastgroup or 0]) if found else None


def renamed_path(path: str, name: str, is_for_azure: bool) -> str:
    """The path for a target. For one that is not Azure, Azure's paths become OpenAI's."""
    if not is_for_azure and (prefix := _AZURE_PREFIX.match(path)):
        return "/v1" + path[prefix.end() :]
    if (found := _NAME_IN_PATH.match(path)) is None:
        return path
    start, end = found.span(found.lastgroup or 0)
    return path[:start] + quote(name.removeprefix("models/"), safe="@+=,") + path[end:]


def renamed_query(raw_query: str, parameter: str, name: str) -> str:
    """The query with the model's name under `parameter`, and under no other."""
    kept = [
        each
        for each in raw_query.split("&")
        if unquote(each.partition("=")[0]) not in ("", "model", "deployment")
    ]
    return "&".join([*kept, f"{parameter}={quote(name, safe='')}"])


def model_members(body: Json, vendor: Vendor, name: str) -> Json:
    """The top-level members to write so that a body names the model `name`."""
    if vendor == "bedrock":
        return {}
    if vendor != "gemini":
        return {} if body.get("model") == name else {"model": name}
    # Gemini has the name in the path, and insists that any in the body is the same.
    named = {"model": f"models/{name.removeprefix('models/')}"}
    members: Json = named if "model" in body else {}
    if "requests" in body:
        members = members | {"requests": [as_object(each) | named for each in as_list(body["requests"])]}
    for inner in ("generateContentRequest", "generate_content_request"):
        if inner in body:
            members = members | {inner: as_object(body[inner]) | named}
    return members


def model_in_body(body: bytes, content_type: str, max_values: int) -> str:
    """The model that a JSON body or a multipart form names; empty if it names none."""
    if is_form(content_type):
        return model_in_form(body, content_type)
    check_value_count(body, max_values)
    return as_text(top_level(body, ("model",)).get("model"))


def model_in_form(form: bytes, content_type: str) -> str:
    """Finds it even in a form that is broken or cut short."""
    field = _model_field(form, content_type)
    return field[1].decode(errors="replace") if field else ""


def renamed_body(body: bytes, content_type: str, max_values: int, vendor: Vendor, name: str) -> bytes:
    """A JSON body or a multipart form with `name` in place of its model's. Any other body stays as it is."""
    if is_form(content_type):
        field = _model_field(body, content_type)
        return body[: field.start(1)] + name.encode() + body[field.end(1) :] if field else body
    check_value_count(body, max_values)
    try:
        members = parse_request(body)
    except Refusal:
        return body
    changes = model_members(members, vendor, name) if "model" in members or vendor == "gemini" else None
    return encode(members | changes) if changes else body


def _model_field(form: bytes, content_type: str) -> re.Match[bytes] | None:
    if (boundary := _BOUNDARY.search(content_type)) is None:
        return None
    delimiter = re.escape(f"--{boundary[1]}".encode(errors="surrogateescape"))
    header = rb"(?:[^\r\n]{1,200}\r\n){0,3}?"
    disposition = rb'(?i:content-disposition): form-data; name="?model"?\r\n'
    return re.search(
        delimiter + rb"\r\n" + header + disposition + header + rb"\r\n([^\r\n]{1,256})\r\n", form
    )
