"""What to tell the user of a setting that the import did not read."""

from fnmatch import fnmatchcase

from tokenweir.config.problems import Location

_NO_COUNTERPART = "tokenweir has no such setting. If you rely on it, see docs/from-litellm.md."

# Each row has globs of settings' names, and their advice. The first row that fits counts.
_ADVICE = (
    (
        "environment_variables",
        "The result does not name this variable, and tokenweir sets none. If it is still needed, as "
        "HF_TOKEN and a cloud's credentials may be, set it in the proxy's environment.",
    ),
    (
        "aws_access_key_id aws_secret_access_key aws_session_token",
        "AWS credentials are not part of the configuration. Set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY "
        "and any AWS_SESSION_TOKEN in the proxy's environment, or give its machine or pod a role.",
    ),
    ("aws_profile_name", "Set AWS_PROFILE to this in the proxy's environment."),
    (
        "aws_role_name aws_session_name aws_external_id aws_web_identity_token aws_sts_endpoint",
        "tokenweir assumes a role only through AWS's credential chain. Set AWS_PROFILE to a profile with "
        "role_arn and any external_id. For a web identity, set AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE.",
    ),
    (
        "vertex_credentials vertex_ai_credentials",
        "Google's credentials are not part of the configuration. Set GOOGLE_APPLICATION_CREDENTIALS in the "
        "proxy's environment to the path of their JSON file, or give its machine or pod a service account.",
    ),
    (
        "tenant_id client_id client_secret",
        "Entra ID's credentials are not part of the configuration. For auth: cloud, set AZURE_TENANT_ID, "
        "AZURE_CLIENT_ID and AZURE_CLIENT_SECRET in the proxy's environment, or use a managed identity.",
    ),
    (
        "azure_ad_* azure_username azure_password azure_scope enable_azure_ad_token_refresh",
        "With auth: cloud, tokenweir gets and renews its own tokens. Use a managed identity, or set "
        "AZURE_TENANT_ID and AZURE_CLIENT_ID with AZURE_CLIENT_SECRET or AZURE_FEDERATED_TOKEN_FILE.",
    ),
    (
        "credential_values credential_info",
        "No deployment that was carried over uses this. Add an upstream by hand if it is still needed.",
    ),
    (
        "database_* store_model_in_db *key_generate_params key_generation_settings default_team_* "
        "default_internal_user_params",
        "Virtual keys, teams, their budgets, and models that were added in the UI are in LiteLLM's database, "
        "which the import does not read. Until you add them, only the master key works; "
        "docs/from-litellm.md shows how callers can keep their keys.",
    ),
    (
        "custom_auth* *jwt* *oauth* *sso* allowed_ips allowed_routes admin_only_routes public_routes "
        "litellm_key_header_name",
        "This access control is not in force: tokenweir admits whoever has a team's key. "
        "For JWTs, set identity.jwt (docs/sign-in.md). Put a gateway in front of it for more.",
    ),
    (
        "access_groups team_id team_public_model_name tags enable_tag_filtering allowed_model_region "
        "region_name",
        "Every team may call this model, at any of its targets. To restrict that, give such targets a model "
        "name of their own, and each team its list of models.",
    ),
    (
        "*guardrail* policies policy_* *moderation* banned_keywords_list blocked_user_list *presidio*",
        "tokenweir does not inspect or filter content, so this protection is gone. Run it in the "
        "application, or keep LiteLLM as an upstream.",
    ),
    (
        "content_policy_fallbacks",
        "A refusal of content goes back to the caller, and no other target is tried. "
        "Retry in the application.",
    ),
    (
        "*budget* max_parallel_requests default_max_parallel_requests *_rpm_limit *_tpm_limit",
        "This limit is not in force. tokenweir's limits belong to teams: set budgets, which can be for each "
        "user, key or model, and rate_limits.",
    ),
    (
        "*retries retry_* *retry_policy allowed_fails* *cooldown* max_fallbacks *health_check*",
        "There is nothing to tune: a call tries up to three targets, and one that fails rests until a call "
        "finds it well. With one target, leave retries to the caller's SDK.",
    ),
    (
        "enable_pre_call_checks optional_pre_call_checks",
        "Nothing is needed: each prompt is checked against its target's limits, and each conversation stays "
        "on its target.",
    ),
    (
        "*drop_params modify_params allowed_openai_params",
        "tokenweir drops and adapts no parameters, so a provider may refuse one that it does not take. "
        "Remove it in the application.",
    ),
    (
        "max_tokens max_completion_tokens context_window context_length",
        "It does not say whether it is a default or which limit. Set the target's context_window or "
        "max_output_tokens for a limit, or a team's max_output_tokens to cap calls.",
    ),
    (
        "temperature top_p top_k min_p seed stop stream *_penalty reasoning* thinking extra_body num_ctx "
        "keep_alive response_format safety_settings dimensions encoding_format default_litellm_params "
        "cache_control_injection_points system_prompt",
        "tokenweir adds no parameters to a request. Send it from the application, or set it on the server.",
    ),
    (
        "api_version",
        "Nothing is needed: calls on /v1 go to Azure's /openai/v1, which has no versions, and calls on "
        "Azure's own paths keep the caller's api-version.",
    ),
    (
        "*cost* *price* *pricing*",
        "tokenweir's own prices are flat, and for tokens alone. Set the nearest in usd_per_million_tokens.",
    ),
    (
        "redis_* sentinel_*",
        "It is not part of store.url. To share a ledger among replicas, write that by hand; it takes "
        "Sentinel and Cluster too.",
    ),
    ("cach*", "tokenweir caches no replies, so each call reaches a provider. Cache in the application."),
    (
        "*callback* *langfuse* *otel* *prometheus* alert* *logs* *logging* log_* set_verbose *debug*",
        "tokenweir has no callbacks. It writes one JSON line for each call, without "
        "prompts, and serves Prometheus metrics; collect and alert on those. "
        "For OpenTelemetry, set telemetry.spans (docs/spans.md). "
        "For warnings of budgets, set notify (docs/warnings.md).",
    ),
    ("user_header_*", "tokenweir reads the user from the header x-tokenweir-user. Have callers send that."),
    ("x-*", "Nothing is needed if it only holds anchors: they were read wherever they are used."),
    ("*telemetry", "Nothing is needed: tokenweir reports to nobody."),
    (
        "ssl_*",
        "tokenweir always verifies certificates. For a private CA, set the upstream's ca_file.",
    ),
    ("*cors* allowed_origins", "To admit web pages, set listen.cors_origins."),
    ("host port", "Set listen.host and listen.port. The defaults are 127.0.0.1 and 8787."),
    (
        "pass_through_endpoints files_settings finetune_settings assistant_settings mcp_* vector_store* "
        "search_tools",
        "tokenweir does not serve this. A team's pass_through opens more of a provider's routes, unmetered; "
        "call anything else directly.",
    ),
    (
        "id description supports_* metadata hidden litellm_provider",
        "Nothing is needed: it only describes the model, and tokenweir has no use for it.",
    ),
    (
        "api_key api_base *timeout *fallbacks master_key routing_strategy model_group_alias base_model "
        "max_input_tokens max_output_tokens rpm tpm aws_region_name aws_bedrock_runtime_endpoint "
        "vertex_*project vertex_*location",
        "Another setting overrides it, or the import does not look for it in this place. "
        "If it is meant to apply, set its counterpart by hand.",
    ),
)
# All that is inside these gets their advice, whatever its own name.
_WHOLE_SECTIONS = ("environment_variables", "cache_params")


def advice_for(location: Location) -> str:
    """Why the setting is left out, and what to do instead."""
    names = [step for step in location if isinstance(step, str)] or [""]
    name = next((each for each in names if each in _WHOLE_SECTIONS), names[-1])
    fitting = (text for globs, text in _ADVICE if any(fnmatchcase(name, glob) for glob in globs.split()))
    return next(fitting, _NO_COUNTERPART)
