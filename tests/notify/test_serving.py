"""Warnings from the running proxy, and from `tokenweir notify`."""

import asyncio
import base64
import json

import pytest
import standardwebhooks
from typer.testing import CliRunner

from tests.support.provider import reply
from tests.support.proxy import HELLO, RELEASED, eventually
from tokenweir.cli import app
from tokenweir.config import Config
from tokenweir.config.notify import Webhook
from tokenweir.errors import ConfigError

SECRET = "whsec_" + base64.b64encode(b"thirty-two bytes of secret text.").decode()
TEAM = {"budgets": [{"usd": "0.009", "per": "total", "name": "pilot"}]}  # twenty scripted calls
TOKEN = "admin-token-0123456789"


async def test_two_replicas_beside_a_released_one_deliver_one_warning_at_80_and_one_at_100(
    serve, receiver, empty_redis
):
    notify = [{"url": f"{receiver.url}/s3cret", "secret": SECRET}]
    shared = {"store_url": empty_redis.url, "team": TEAM, "admin": {"token": TOKEN}}
    *replicas, released = await asyncio.gather(
        serve(notify=notify, **shared), serve(notify=notify, **shared), serve(commit=RELEASED, **shared)
    )
    issued = await replicas[0].admin(
        "/admin/teams/search/keys", "POST", TOKEN, json={"name": "a", "reports": True}
    )
    body, key = HELLO | {"max_tokens": 40}, json.loads(issued.raw)["key"]
    for proxy in (released, *replicas):

        async def takes_key(proxy=proxy):
            return (await proxy.post(body, key=key)).status == 200

        await eventually(takes_key)
    replies = await asyncio.gather(*(replicas[call % 2].post(body, key=key) for call in range(40)))
    assert {each.headers.get("x-tokenweir-error") for each in replies} == {None, "budget_exhausted"}

    async def delivered():
        counts = [await each.metric("webhook_attempts_total", outcome="delivered") for each in replicas]
        return sum(counts) >= 2 and not sum([await each.metric("warnings_waiting") for each in replicas])

    await eventually(delivered)
    verifier = standardwebhooks.Webhook(SECRET)
    events = [verifier.verify(each.raw, dict(each.headers)) for each in receiver.received]
    assert sorted(event["data"]["percent"] for event in events) == [80, 100]
    assert {event["type"] for event in events} == {"budget.threshold"}
    expected = {"team": "search", "budget": "pilot", "member": None, "limit": "0.009"}
    assert all(expected.items() <= event["data"].items() for event in events)

    assert (await released.post(body, key=key)).headers["x-tokenweir-error"] == "budget_exhausted"
    assert len(json.loads((await released.admin("/admin/keys", token=TOKEN)).raw)["keys"]) == 1
    shown = [each.log_path.read_text() + (await each.admin("/metrics")).raw.decode() for each in replicas]
    assert "s3cret" not in str([shown, empty_redis.client.keys()])


async def test_a_reload_can_turn_warnings_on_and_off(start_proxy, receiver):
    proxy = await start_proxy(team=TEAM)
    silent = proxy.handle.gateway.setup.config
    await proxy.post()
    warning = silent.model_copy(update={"notify": (Webhook(url=receiver.url, at=[5, 10]),)})
    await proxy.handle.reload(lambda: warning)
    await proxy.reaches(1, "webhook_attempts_total", outcome="delivered")
    await proxy.handle.reload(lambda: silent)
    assert proxy.handle.gateway.budgets.admission.watcher is None
    assert [each.body["data"]["percent"] for each in receiver.received] == [5]


async def test_the_command_sends_each_a_sample_and_tells_which_failed(receiver, tmp_path):
    (file := tmp_path / "tokenweir.yaml").write_text(
        'teams: {search: {keys: ["${UNSET_KEY}"]}}\n'
        f"notify: [{{url: '{receiver.url}/s3cret', secret: {SECRET}}},"
        f" {{url: '{receiver.url}/s', format: Slack}}]"
    )

    async def run(*words):
        return await asyncio.to_thread(CliRunner().invoke, app, ["notify", "--config", str(file), *words])

    assert "80, 100" in (await run()).stdout
    assert receiver.received == []
    assert (await run("--test")).exit_code == 0
    slack, signed = sorted(receiver.received, key=lambda each: each.path)
    assert slack.body["text"].startswith("This is a test. Budget 'sample' of team 'sample' has reached 80%")
    assert standardwebhooks.Webhook(SECRET).verify(signed.raw, dict(signed.headers))["data"]["test"] is True
    receiver.default = reply(b"", 404)
    failed = await run("--test")
    assert (failed.exit_code, "it answered 404" in failed.stdout, "s3cret" in failed.output) == (
        1,
        True,
        False,
    )


def test_settings_are_read_as_people_write_them():
    webhook = Webhook(url=" https://hooks.example/a?b=c\n", at="50%, 80", teams="a, b", secret=SECRET[6:-1])
    assert (webhook.at, webhook.teams) == ((50, 80), ("a", "b"))
    assert webhook.signing_key == b"thirty-two bytes of secret text."
    assert Webhook(url="https://hooks.example", secret="not base64!").signing_key == b"not base64!"
    assert "hooks.example" not in repr(webhook)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": "hooks.example/s3cret"}, "url: expected the webhook's https://"),
        ({"at": [0.8]}, "whole percentage"),
        ({"at": []}, "at least 1"),
        ({"teams": ["serch"]}, "did you mean search"),
        ({"secret": "whsec_s3cret!"}, "expected base64"),
    ],
)
def test_a_wrong_setting_is_named_without_its_secret(settings, cause):
    notify = [{"url": "https://hooks.example/s3cret"} | settings]
    with pytest.raises(ConfigError, match=cause) as raised:
        Config.model_validate({"teams": {"search": {}}, "notify": notify})
    assert "s3cret" not in str(raised.value)
