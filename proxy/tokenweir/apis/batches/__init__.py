"""Each vendor's batch API: its submissions, items, statuses, results and lists."""

from collections.abc import Mapping
from types import MappingProxyType

from tokenweir.apis.batches.anthropic import AnthropicBatches
from tokenweir.apis.batches.base import BatchApi
from tokenweir.apis.batches.gemini import GeminiBatches
from tokenweir.apis.batches.openai import OpenAiBatches

BATCH_APIS: Mapping[str, BatchApi] = MappingProxyType(
    {api.vendor: api for api in (OpenAiBatches(), AnthropicBatches(), GeminiBatches())}
)
