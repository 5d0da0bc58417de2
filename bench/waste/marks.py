"""What `prompt_cache: auto` saves on unmarked sessions, and what it costs prompts that are used once."""

from bench import sessions
from bench.waste.rig import in_api, requests_of, running

_INPUT_NANO_USD = 3000
_OUTPUT_NANO_USD = 15_000


async def report():
    print("\nInput cost with prompt_cache: auto, as a share of the cost with no marks")
    swe = sessions.load("swe")
    traffic = {
        "tau": [request for session in sessions.load("tau") for request in requests_of(session)],
        "swe": [request for session in swe for request in requests_of(session)],
        "used once": [sessions.request(each, each["messages"]) for each in sessions.load("rag")],
    }
    for replicas in (1, 2):
        for name, requests in traffic.items():
            async with running(replicas, lambda urls: {"team_defaults": {"prompt_cache": "auto"}}) as rig:
                spends = [
                    (await rig.send(*in_api("messages", each, is_marked=False))).spend for each in requests
                ]
            paid = sum(spend.cost_nano_usd - spend.usage.output_tokens * _OUTPUT_NANO_USD for spend in spends)
            unmarked = sum(spend.usage.input_tokens * _INPUT_NANO_USD for spend in spends)
            print(f"  {name:10} replicas: {replicas}  {len(requests):5} calls  {paid / unmarked:7.2%}")
