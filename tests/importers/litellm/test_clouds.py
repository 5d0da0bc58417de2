from importlib.metadata import PackageNotFoundError

import pytest

from tests.importers.litellm.files import FILE, deployment, imported
from tokenweir.importers.litellm import convert

NAME = "model_list[0].model_name"
PARAMS = "model_list[0].litellm_params"
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "us.amazon.nova-pro-v1:0"
PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/mi1dadi0g15f"
FOUNDRY = "https://acme.services.ai.azure.com"
SECRET = "Zq8Lw3Xv7Rt2Kp9Mn4Bd6Hs"


def bedrock(model=CLAUDE, name="chat", **params):
    return deployment(name, f"bedrock/{model}", **{"aws_region_name": "us-east-1"} | params)


def vertex(model="gemini-2.5-pro", name="chat", **params):
    scope = {"vertex_project": "acme-prod", "vertex_location": "us-east5"}
    return deployment(name, f"vertex_ai/{model}", **scope | params)


def azure(model="azure/gpt-4o", **params):
    return deployment(model=model, **{"api_base": FOUNDRY} | params)


def report(result):
    return " ".join(result.printed.split())


def test_a_bedrock_deployment_signs_in_for_its_region():
    result = imported(bedrock())
    assert result.upstreams == {
        "bedrock-us-east-1": {
            "api": "bedrock",
            "base_url": "https://bedrock-runtime.us-east-1.amazonaws.com",
            "region": "us-east-1",
            "auth": "cloud",
            "provider": "aws",
        }
    }
    assert result.targets() == [{"upstream": "bedrock-us-east-1", "model": CLAUDE}]
    assert result.left_out == {}


@pytest.mark.parametrize(
    ("written", "model", "region"),
    [
        (CLAUDE, CLAUDE, "${AWS_REGION_NAME}"),
        (f"bedrock/converse/{CLAUDE}", CLAUDE, "${AWS_REGION_NAME}"),
        (f"bedrock_converse/{NOVA}", NOVA, "${AWS_REGION_NAME}"),
        (f"bedrock/invoke/us-gov-west-1/{NOVA}", NOVA, "us-gov-west-1"),
        (f"bedrock/llama/{PROFILE}", PROFILE, "eu-west-1"),
    ],
)
def test_litellms_spellings_of_a_bedrock_model(written, model, region):
    result = imported(deployment(model=written))
    assert (result.targets()[0]["model"], result.upstream["region"]) == (model, region)
    assert result.upstream["base_url"] == f"https://bedrock-runtime.{region}.amazonaws.com"


def test_model_id_is_what_is_sent_and_model_says_what_it_runs():
    result = imported(deployment(model=f"bedrock/{CLAUDE}", model_id=PROFILE))
    assert result.targets() == [{"upstream": "bedrock-eu-west-1", "model": PROFILE, "base_model": CLAUDE}]
    assert "Anthropic's SDK" in result.remarks[NAME]


def test_only_an_arn_that_hides_its_model_asks_for_base_model():
    assert "Set its base_model" in report(imported(bedrock(PROFILE)))
    assert "base_model" not in report(imported(bedrock(NOVA)))


@pytest.mark.parametrize("setting", ["aws_bedrock_runtime_endpoint", "api_base"])
def test_a_private_bedrock_endpoint_gives_the_address_and_the_region(setting):
    url = "https://vpce-0a1b.bedrock-runtime.eu-central-1.vpce.amazonaws.com"
    upstream = imported(deployment(model=f"bedrock/{NOVA}", **{setting: url})).upstream
    assert (upstream["base_url"], upstream["region"]) == (url, "eu-central-1")


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("europe-west4", "europe-west4-aiplatform.googleapis.com"),
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
    ],
)
@pytest.mark.parametrize("prefix", ["vertex", "vertex_ai"])
def test_a_vertex_deployment_goes_to_the_host_of_its_location(prefix, location, host):
    params = {f"{prefix}_project": "acme-prod", f"{prefix}_location": location}
    result = imported(deployment(model="vertex_ai/claude-haiku-4-5@20251001", **params))
    assert result.upstream == {
        "api": "vertex",
        "base_url": f"https://{host}",
        "project": "acme-prod",
        "location": location,
        "auth": "cloud",
        "provider": "google",
    }
    assert result.targets()[0]["model"] == "claude-haiku-4-5@20251001"
    assert result.left_out == {}


def test_vertexs_project_and_location_come_from_the_proxys_settings_or_variables():
    result = imported(deployment(model="gemini-2.5-pro"), litellm_settings={"vertex_project": "123456789"})
    assert result.config.upstreams["vertex"].project == "123456789"
    assert result.upstream["base_url"] == "https://${VERTEXAI_LOCATION}-aiplatform.googleapis.com"
    assert "For global, set base_url" in report(result)


def test_a_vertex_address_loses_the_models_path():
    url = "https://gateway.test/vertex/v1/projects/acme-prod/locations/us-east5/publishers/google/models/m"
    assert imported(vertex(api_base=url)).upstream["base_url"] == "https://gateway.test/vertex"


@pytest.mark.parametrize("path", ["", "/", "/anthropic", "/anthropic/v1/messages", "/models"])
def test_claude_on_foundry_is_called_in_anthropics_api(path):
    result = imported(azure("azure_ai/claude-sonnet-4-5", api_base=FOUNDRY + path))
    assert result.upstream == {
        "api": "anthropic",
        "base_url": f"{FOUNDRY}/anthropic",
        "api_key": "${AZURE_AI_API_KEY}",
        "provider": "azure",
    }


@pytest.mark.parametrize(
    ("entry", "clients"),
    [
        (bedrock(), "Anthropic's SDK (/v1/messages) or boto3 (Converse or InvokeModel)"),
        (bedrock(NOVA), "boto3 (Converse or InvokeModel)"),
        (bedrock("amazon.titan-embed-text-v2:0"), "boto3 (Converse or InvokeModel)"),
        (vertex("claude-sonnet-4-5"), "Anthropic's SDK (/v1/messages)"),
        (vertex(), "Google's Gen AI SDK (generateContent)"),
        (vertex("text-embedding-005"), "Google's Gen AI SDK in Vertex mode"),
        (azure("azure_ai/claude-sonnet-4-5"), "Anthropic's SDK (/v1/messages)"),
    ],
)
def test_the_report_says_which_client_replaces_openais(entry, clients):
    remark = imported(entry).remarks[NAME]
    assert remark.startswith("It cannot be called in OpenAI's API")
    assert remark.endswith(f"Call it with {clients}.")


@pytest.mark.parametrize("model", ["openai.gpt-oss-120b-1:0", "chat_completions/us.moonshotai.kimi-k3"])
def test_a_model_that_bedrock_serves_in_openais_api_keeps_its_callers(model):
    assert imported(bedrock(model)).remarks[NAME].startswith("Call it with OpenAI's SDK or boto3")


def test_claude_on_three_clouds_is_one_model_for_anthropics_sdk():
    result = imported(bedrock(), vertex("claude-sonnet-4-5"), azure("azure_ai/claude-sonnet-4-5"))
    assert result.route() == ["bedrock-us-east-1", "vertex-us-east5", "azure-acme-claude"]
    assert result.remarks[NAME].endswith("Call it with Anthropic's SDK (/v1/messages).")


def test_beside_anthropic_itself_a_cloud_is_kept_only_in_anthropics_api():
    group = (bedrock(), deployment(model="anthropic/claude-sonnet-4-5"))
    result = imported(*group)
    assert result.route() == ["anthropic"]
    assert "--native anthropic" in result.remarks["model_list[0]"]
    assert "tokenweir[aws]" not in result.printed
    assert imported(*group, native=["anthropic"]).route() == ["bedrock-us-east-1", "anthropic-native"]


def test_a_group_of_several_makers_on_bedrock_is_for_boto3():
    result = imported(bedrock(), bedrock(NOVA))
    assert [target["model"] for target in result.targets()] == [CLAUDE, NOVA]
    assert result.remarks[NAME].endswith("Call it with boto3 (Converse or InvokeModel).")


def test_a_fallback_is_kept_only_if_its_cloud_serves_that_model_in_the_callers_api():
    chain = [f"bedrock/{CLAUDE}", "gemini", "bedrock/openai.gpt-oss-20b-1:0"]
    result = imported(
        deployment(),
        bedrock("*", "bedrock/*"),
        vertex(name="gemini"),
        router_settings={"fallbacks": [{"chat": chain}]},
    )
    assert [target["model"] for target in result.targets()] == ["gpt-4o", "openai.gpt-oss-20b-1:0"]
    assert all("another API" in result.remarks[f"router_settings.fallbacks[0].chat[{at}]"] for at in (0, 1))


def test_a_name_that_does_not_fit_googles_paths_is_pointed_out():
    assert "Rename it" in report(imported(vertex("*", "vertex_ai/*")))


@pytest.mark.parametrize(
    "entry", [bedrock(api_key="os.environ/KEY"), azure(api_key="os.environ/KEY", tenant_id="t")]
)
def test_a_key_comes_before_the_clouds_credentials(entry):
    result = imported(entry, litellm_settings={"enable_azure_ad_token_refresh": True})
    assert (result.upstream["api_key"], result.upstream.get("auth")) == ("${KEY}", None)
    assert "pip install" not in report(result)


def test_azure_signs_in_if_the_proxy_refreshed_tokens():
    result = imported(azure(), litellm_settings={"enable_azure_ad_token_refresh": True})
    assert (result.upstream["auth"], result.left_out) == ("cloud", {})


@pytest.mark.parametrize(
    ("entry", "setting", "instead"),
    [
        (bedrock, "aws_access_key_id", "AWS_ACCESS_KEY_ID"),
        (bedrock, "aws_secret_access_key", "AWS_SECRET_ACCESS_KEY"),
        (bedrock, "aws_profile_name", "AWS_PROFILE"),
        (bedrock, "aws_role_name", "role_arn"),
        (bedrock, "aws_web_identity_token", "AWS_WEB_IDENTITY_TOKEN_FILE"),
        (vertex, "vertex_credentials", "GOOGLE_APPLICATION_CREDENTIALS"),
        (azure, "tenant_id", "AZURE_TENANT_ID"),
        (azure, "azure_ad_token", "managed identity"),
    ],
)
def test_a_cloud_credential_is_not_printed_and_the_report_says_where_it_goes(entry, setting, instead):
    result = imported(entry(**{setting: SECRET}))
    assert (result.upstream["auth"], result.upstream.get("api_key")) == ("cloud", None)
    assert instead in result.left_out[f"{PARAMS}.{setting}"]
    assert SECRET not in result.printed


@pytest.mark.parametrize(
    "entry",
    [
        bedrock(aws_region_name=SECRET),
        bedrock(model_id=SECRET),
        bedrock(aws_bedrock_runtime_endpoint=f"https://host.test/{SECRET}"),
        vertex(vertex_project=SECRET, vertex_location=f"{SECRET}2"),
        vertex(vertex_credentials={"private_key": SECRET}),
    ],
)
def test_a_secret_in_the_wrong_place_is_not_printed(entry):
    assert SECRET.lower() not in imported(entry, deployment("other")).printed.lower()


def test_a_named_credential_gives_the_region():
    values = {"aws_region_name": "eu-west-3", "aws_secret_access_key": SECRET}
    result = imported(
        deployment(model=f"bedrock/{NOVA}", litellm_credential_name="aws"),
        credential_list=[{"credential_name": "aws", "credential_values": values}],
    )
    assert result.upstream["region"] == "eu-west-3"
    assert "AWS_SECRET_ACCESS_KEY" in result.printed


def test_a_cloud_credential_in_the_database_is_reported():
    result = imported(bedrock(litellm_credential_name="aws"))
    assert "database" in result.left_out[f"{PARAMS}.litellm_credential_name"]


@pytest.mark.parametrize(
    ("params", "extra"),
    [
        (f"model: bedrock/{NOVA}", "aws"),
        ("model: vertex_ai/gemini-2.5-pro", "google"),
        ("model: azure/gpt-4o, client_id: x", "azure"),
    ],
)
def test_the_import_works_without_the_extra_and_says_to_install_it(params, extra, monkeypatch):
    def not_installed(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr("tokenweir.config.extras.distribution", not_installed)
    content = f"model_list: [{{model_name: chat, litellm_params: {{{params}}}}}]"
    conversion = convert(FILE, lambda _: content.encode())
    assert "auth: cloud" in conversion.config
    assert any(f"pip install '.[{extra}]'" in note.text for note in conversion.notes)
