"""OpenAI's SDK runs images, speech, transcriptions and a realtime session through the proxy, on Azure too."""

from decimal import Decimal

import openai
import pytest

from tests.server.media import IMAGE_USAGE, RealtimeServer, drawn, wav
from tests.support.provider import event, reply, stream
from tests.support.proxy import PROVIDER_KEY, TEAM_KEY


@pytest.fixture(params=["openai", "azure"])
async def connect(request, start_proxy):
    clients = []

    async def connect(usd=1):
        team = {"allow_routes": "all", "budgets": [{"usd": usd, "per": "day"}]}
        proxy = await start_proxy(team=team, upstream={"provider": request.param})
        if request.param == "openai":
            clients.append(openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TEAM_KEY))
        else:
            clients.append(
                openai.AsyncAzureOpenAI(
                    azure_endpoint=proxy.url,
                    websocket_base_url=f"{proxy.url.replace('http', 'ws')}/openai",
                    api_key=TEAM_KEY,
                    api_version="2025-04-01-preview",
                )
            )
        return proxy, clients[-1]

    yield connect
    await clients[-1].close()


async def test_images_and_audio(connect, provider):
    proxy, client = await connect()
    completed = {"type": "image_edit.completed", "b64_json": "aGk=", "usage": IMAGE_USAGE}
    provider.then(reply(drawn(usage=IMAGE_USAGE)), stream(event(completed)))
    image = await client.images.generate(model="gpt-image-1", prompt="A weir")
    edits = await client.images.edit(model="gpt-image-1", prompt="Bluer", image=[b"one", b"two"], stream=True)
    assert [image.data[0].b64_json, *[each.b64_json async for each in edits]] == ["aGk="] * 2
    assert await proxy.spent() == Decimal("0.085")

    provider.then(
        stream(wav(60), content_type="audio/wav"), reply(b"Hi", headers={"Content-Type": "text/plain"})
    )
    speech = await client.audio.speech.create(model="tts-1", voice="alloy", input="x" * 1000)
    file = ("speech.wav", speech.content)
    assert (
        await client.audio.transcriptions.create(model="whisper-1", file=file, response_format="text") == "Hi"
    )
    assert wav(60) in provider.last.raw
    assert await proxy.spent() == Decimal("0.085") + Decimal("0.015") + Decimal("0.006")


async def test_a_realtime_session_until_the_budget_is_spent(connect, provider):
    proxy, client = await connect(usd="0.05")
    provider.default = RealtimeServer()
    async with client.realtime.connect(model="gpt-realtime") as session:
        await session.response.create()
        while (received := await session.recv()).type != "error":
            if received.type == "response.done" and provider.default.responses == 1:
                await session.response.create()
    assert (received.error.type, received.error.code) == ("insufficient_quota", "budget_exhausted")
    assert await proxy.spent() == Decimal("0.08824")
    sent_headers = " ".join(provider.last.headers.values())
    assert (PROVIDER_KEY in sent_headers, TEAM_KEY in sent_headers) == (True, False)
