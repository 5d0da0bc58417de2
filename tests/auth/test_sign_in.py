import asyncio
import json
import subprocess
import sys
import time

import jwt
import pytest
from oidc_provider_mock import User, run_server_in_thread
from yarl import URL

from tests.auth.issuer import AUDIENCE, Issuer, public_jwk
from tests.support.proxy import CALL_USD, CHAT, GEMINI, GEMINI_HELLO, HELLO, TEAM_KEY
from tokenweir.auth.sign_in import SignIn
from tokenweir.auth.signing_keys import DEMAND_SECONDS, REFRESH_SECONDS, SigningKeys
from tokenweir.config import Config
from tokenweir.config.identity import Jwt
from tokenweir.errors import ConfigError, Refusal

EACH_USER = {"budgets": [{"usd": 5, "per": "day", "each": "user"}]}


@pytest.fixture
async def issuer():
    async with Issuer() as started:
        yield started


class Checker:
    """`SignIn` on a clock that the test moves."""

    def __init__(self, issuer, **settings):
        self.now = 0
        self.sign_in = SignIn(Jwt(**issuer.settings(**settings)))
        self.sign_in.keys = SigningKeys(self.sign_in.settings, lambda: self.now)

    async def answer(self, token):
        try:
            return await self.sign_in.verify(token)
        except Refusal as refusal:
            return str(refusal)


async def spent_by(proxy, user, team="search"):
    return json.loads((await proxy.admin(f"/admin/teams/{team}/users/{user}")).raw)["budgets"][0]["spent"]


async def id_token(client, issuer_url, audience=AUDIENCE):
    """Signs alice in as a browser would, by the authorization code flow."""
    asked = {"client_id": audience, "redirect_uri": "http://127.0.0.1/back"}
    query = asked | {"response_type": "code", "scope": "openid"}
    async with client.post(
        f"{issuer_url}/oauth2/authorize", params=query, data={"sub": "alice"}, allow_redirects=False
    ) as reply:
        code = URL(reply.headers["Location"]).query["code"]
    form = asked | {"grant_type": "authorization_code", "code": code, "client_secret": "any"}
    async with client.post(f"{issuer_url}/oauth2/token", data=form) as reply:
        return (await reply.json())["id_token"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_a_real_providers_token_is_served_and_a_forged_or_foreign_one_is_not(start_proxy, client):
    users = [User(sub="alice", claims={"groups": ["search"]})]
    with run_server_in_thread(user_claims=users) as ours, run_server_in_thread(user_claims=users) as other:
        url, other_url = (f"http://localhost:{server.server_port}" for server in (ours, other))
        proxy = await start_proxy(identity={"jwt": {"issuer": url, "audience": AUDIENCE}}, team=EACH_USER)
        good = await id_token(client, url)
        assert (await proxy.post(key=good)).status == 200
        assert await spent_by(proxy, "alice") == str(CALL_USD)

        header, payload, signature = good.split(".")
        as_bob = jwt.utils.base64url_encode(jwt.utils.base64url_decode(payload).replace(b"alice", b"bob"))
        forged = f"{header}.{as_bob.decode()}.{signature}"
        for bad in (forged, await id_token(client, other_url), await id_token(client, url, "another-app")):
            assert (await proxy.post(key=bad)).headers["x-tokenweir-error"] == "invalid_key"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
async def test_a_real_providers_token_ends_when_it_expires(client, monkeypatch):
    with run_server_in_thread() as server:
        url = f"http://localhost:{server.server_port}"
        sign_in, token = SignIn(Jwt(issuer=url, audience=AUDIENCE)), await id_token(client, url)
        assert (await sign_in.verify(token)).user == "alice"
    expires_at = jwt.decode(token, options={"verify_signature": False})["exp"]
    monkeypatch.setattr(time, "time", lambda: expires_at)
    with pytest.raises(Refusal, match="has expired"):
        await sign_in.verify(token)


async def test_each_fault_of_a_token_is_named(issuer):
    checker, now = Checker(issuer), time.time()
    claims = jwt.decode(issuer.token(), options={"verify_signature": False})
    issuer.keys.append({"kty": "oct", "kid": "shared", "k": jwt.utils.base64url_encode(b"s" * 32).decode()})
    for token, cause in [
        (issuer.token(exp=now - 1), "has expired"),
        (issuer.token(exp=now - 3600), "has expired"),
        (issuer.token(exp=None), "no 'exp' claim"),
        (issuer.token(exp="soon"), "well-formed"),
        (issuer.token(exp=float("inf")), "well-formed"),
        (issuer.token(nbf=now + 3600), "not valid yet"),
        (issuer.token(iss="https://other.example"), "another issuer"),
        (issuer.token(iss=issuer.url[:-1]), "another issuer"),
        (issuer.token(iss=None), "no 'iss' claim"),
        (issuer.token(aud="other"), "another audience"),
        (issuer.token(aud=None), "no 'aud' claim"),
        (issuer.token(sub=None), "names no user"),
        (issuer.token(sub=""), "names no user"),
        (issuer.token(signed_by="a stranger"), "any of the issuer's keys"),
        (issuer.token("unknown"), "any of the issuer's keys"),
        (jwt.encode(claims, None, "none"), "not signed with one of"),
        (jwt.encode(claims, "s" * 32, "HS256", headers={"kid": "shared"}), "not signed with one of"),
        (issuer.token(padding="x" * 13_000), "longer than 16 KB"),
        ("eyJ.not.one", "well-formed"),
    ]:
        answer = await checker.answer(token)
        assert cause in answer, (cause, answer)
        assert answer.endswith("(invalid_key)")


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES256", "EdDSA"])
async def test_the_usual_algorithms_work_with_or_without_a_key_id(issuer, algorithm):
    issuer.keys = [{"kty": "RSA"}, "nonsense", public_jwk("other"), public_jwk("first", algorithm)]
    checker = Checker(issuer)
    for key_id in ("first", None):
        assert await checker.answer(issuer.token(key_id, algorithm, "first")) == ("alice", ["search"])


async def test_a_key_serves_only_its_stated_algorithm_and_use(issuer):
    issuer.keys = [public_jwk("first", "RS256") | {"alg": "PS256"}, public_jwk("sealing") | {"use": "enc"}]
    checker = Checker(issuer)
    for token in (issuer.token(algorithm="RS256"), issuer.token("sealing")):
        assert "invalid_key" in await checker.answer(token)


async def test_claims_can_be_nested_or_named_by_a_url_and_the_issuer_can_end_in_a_slash(issuer):
    checker = Checker(issuer, team_claim="realm_access.roles", user_claim="https://acme.example/id")
    claims = {"realm_access": {"roles": ["ads", 7]}, "https://acme.example/id": 417}
    token = issuer.token(iss=issuer.url + "/", aud=["other", AUDIENCE], **claims)
    assert await checker.answer(token) == ("417", ["ads"])


async def test_a_new_key_works_at_once_and_a_withdrawn_one_stops_at_the_next_refresh(issuer):
    checker = Checker(issuer)
    checker.sign_in.keys.refresh_if_stale()
    assert (await checker.answer(issuer.token())).user == "alice"
    issuer.keys.append(public_jwk("second"))
    assert (await checker.answer(issuer.token("second"))).user == "alice"
    del issuer.keys[0]
    checker.now += REFRESH_SECONDS
    checker.sign_in.keys.refresh_if_stale()
    await checker.sign_in.keys.look_for_new()
    assert "invalid_key" in await checker.answer(issuer.token())


@pytest.mark.parametrize("status", [200, 500])
async def test_unknown_key_ids_cannot_flood_the_issuer(issuer, status):
    checker, issuer.status = Checker(issuer), status
    tokens = [issuer.token(f"unknown-{number}", signed_by="first") for number in range(100)]
    for expected_fetches in (1, 2):
        await asyncio.gather(*map(checker.answer, tokens))
        for token in tokens:
            await checker.answer(token)
        assert issuer.fetches == expected_fetches
        checker.now += DEMAND_SECONDS


async def test_an_issuer_that_is_down_delays_sign_in_only_until_its_keys_are_first_known(issuer):
    checker, issuer.status = Checker(issuer), 503
    assert "issuer_unavailable" in await checker.answer(issuer.token())
    checker.now, issuer.status = DEMAND_SECONDS, 200
    assert (await checker.answer(issuer.token())).user == "alice"
    checker.now, issuer.status = 2 * REFRESH_SECONDS, 503
    await checker.sign_in.keys.look_for_new()
    assert (await checker.answer(issuer.token())).user == "alice"
    assert [sample.value for sample in checker.sign_in.samples()] == [0]


@pytest.mark.parametrize(
    ("discovery", "logged"),
    [({"issuer": "https://other.example"}, "calls itself"), ({"jwks_uri": "ftp://127.0.0.1/k"}, "jwks_uri")],
)
async def test_a_wrong_discovery_document_is_not_followed(issuer, caplog, discovery, logged):
    issuer.discovery = discovery
    assert "issuer_unavailable" in await Checker(issuer).answer(issuer.token())
    assert logged in caplog.text
    assert (await Checker(issuer, jwks_url=f"{issuer.url}/keys").answer(issuer.token())).user == "alice"


async def test_the_tokens_user_cannot_be_overridden(start_proxy, issuer):
    proxy = await start_proxy(identity={"jwt": issuer.settings(), "user_header": "x-who"}, team=EACH_USER)
    body = HELLO | {"user": "bob", "safety_identifier": "bob"}
    await proxy.post(body, key=issuer.token(), headers={"x-tokenweir-user": "bob", "x-who": "bob"})
    assert [await spent_by(proxy, user) for user in ("alice", "bob")] == [str(CALL_USD), "0"]
    assert await proxy.metric("sign_in_issuer_up") == 1


async def test_the_first_configured_team_counts_unless_a_header_picks_another_of_them(start_proxy, issuer):
    teams = dict.fromkeys(("search", "ads", "legal"), EACH_USER)
    proxy = await start_proxy(identity={"jwt": issuer.settings()}, teams=teams)
    for user, groups, picked, team in [
        ("a", ["staff", "ads", "search"], "", "ads"),
        ("b", ["ads", "search"], "search", "search"),
        ("c", ["ads", "search"], "legal", "ads"),
        ("d", "legal", "", "legal"),
    ]:
        await proxy.post(key=issuer.token(sub=user, groups=groups), headers={"x-tokenweir-team": picked})
        assert [name for name in teams if await spent_by(proxy, user, name) != "0"] == [team]
    for groups in (["staff"], None, {"search": 1}):
        refused = await proxy.post(key=issuer.token(groups=groups), headers={"x-tokenweir-team": "search"})
        assert (refused.status, b"names no team" in refused.raw) == (401, True)


async def test_a_token_is_never_forwarded_and_an_own_provider_key_is(start_proxy, provider, issuer):
    proxy = await start_proxy(identity={"jwt": issuer.settings()}, upstream={"api_key": None})
    token, long = issuer.token(), issuer.token(padding="x" * 12_000)
    assert 16_000 < len(long) <= 16 * 1024
    upgrade = {"Upgrade": "h2c"}
    for sent in [
        {"key": long},
        {"key": None, "headers": {"x-api-key": token}},
        {"key": None, "body": GEMINI_HELLO, "path": f"{GEMINI}?key={long}"},
        {"key": None, "path": f"{CHAT}?api-key={token}", "headers": upgrade},
        {"key": None, "headers": upgrade | {"Sec-WebSocket-Protocol": f"openai-insecure-api-key.{token}"}},
        {"key": long, "headers": {"x-tokenweir-key": token}},
        {"key": token, "headers": {"x-tokenweir-key": TEAM_KEY}},
        {"key": TEAM_KEY, "headers": {"x-tokenweir-key": token}},
    ]:
        assert (await proxy.post(**sent)).status == 200
        seen = f"{provider.last.path} {provider.last.headers}"
        assert "eyJ" not in seen
        assert TEAM_KEY not in seen
    for own in ("sk-my-own", issuer.token(aud="https://cognitiveservices.azure.com")):
        await proxy.post(key=own, headers={"x-tokenweir-key": token})
        assert provider.last.headers["Authorization"] == f"Bearer {own}"


async def test_a_reload_keeps_the_keys_of_an_issuer_that_is_down(start_proxy, issuer):
    proxy = await start_proxy(identity={"jwt": issuer.settings()})
    assert (await proxy.post(key=issuer.token())).status == 200
    issuer.status = 503
    await proxy.handle.reload(lambda: proxy.handle.gateway.setup.config)
    assert (await proxy.post(key=issuer.token())).status == 200


@pytest.mark.parametrize("length", [9_000, 20_000])
async def test_a_long_bearer_token_is_read_as_any_other(start_proxy, length):
    proxy = await start_proxy(teams={"search": {"keys": ["k" * length]}})
    assert (await proxy.post(key="k" * length)).status == 200
    refused = await proxy.post(key="x" * length)
    assert (refused.status, b"xxx" in refused.raw) == (401, False)


@pytest.mark.parametrize(
    ("settings", "teams", "cause"),
    [
        ({"jwks_url": "http://id.example/keys"}, {"a": {}}, "only for loopback"),
        ({"issuer": "http://id.example"}, {"a": {}}, "set jwks_url"),
        ({"audience": None}, {"a": {}}, "audience: is required"),
        ({}, {}, "needs `teams`"),
    ],
)
def test_an_unsafe_set_up_is_refused(settings, teams, cause):
    settings = {"issuer": "https://id.example", "audience": AUDIENCE} | settings
    with pytest.raises(ConfigError, match=cause):
        Config.model_validate({"identity": {"jwt": settings}, "teams": teams})


def test_without_sign_in_its_library_is_not_loaded():
    code = "import sys, tokenweir.service.main; assert 'jwt' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
