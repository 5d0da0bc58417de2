"""The memory's bounds, and what an outline takes to be the same piece."""

import gc
import pickle
import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from tests.conversations.agents import MARK, Agent
from tokenweir.apis import APIS
from tokenweir.config import Config
from tokenweir.conversations.memory import Bill, ConversationMemory, Turn
from tokenweir.jsoncodec import encode
from tokenweir.planning.planner import Planner
from tokenweir.planning.request import RawRequest

PLANNER = Planner(Config())


def outline_of(body, api="anthropic_messages"):
    request = PLANNER.parse(RawRequest(APIS[api], encode(body), PLANNER.config.team_defaults))
    return PLANNER.plan(request)[0].conversation.outline


def claude(*contents):
    roles = ("user", "assistant")
    messages = [{"role": roles[at % 2], "content": content} for at, content in enumerate(contents)]
    return {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": messages}


def remember(memory, outline):
    turn = Turn(outline, "model", "upstream", 0, Bill(1, 0, 1, 0, 0), 300)
    memory.remember("team", turn, memory.recall("team", outline))


def test_a_string_and_a_marked_block_are_the_same_piece():
    assert (
        outline_of(claude("Hi")).pieces == outline_of(claude([{"type": "text", "text": "Hi"} | MARK])).pieces
    )


def test_images_at_two_addresses_are_different_pieces():
    one, other = ([{"type": "image", "source": {"type": "url", "url": url}}] for url in "ab")
    assert outline_of(claude(one)).pieces != outline_of(claude(other)).pieces


def test_an_outline_holds_no_text_but_the_names_of_tools():
    kept = pickle.dumps(outline_of(Agent().step().body()))
    assert b"cancel" in kept
    assert not any(word in kept for word in (b"baggage", b"query"))


@given(st.lists(st.integers(1, 4), min_size=1, max_size=6))
def test_each_piece_knows_its_message_and_part(parts):
    body = claude(*([{"type": "text", "text": "x"}] * count for count in parts)) | {"system": "Be brief."}
    outline = outline_of(body)
    blocks = [("messages", at, part) for at, count in enumerate(parts) for part in range(count)]
    assert list(map(outline.block_of, range(len(outline.pieces)))) == [("system", 0, 0), *blocks]


def test_memory_stays_within_its_bound_and_small_calls_push_out_no_large_one():
    memory, agent = ConversationMemory(large_bytes=200_000, small_bytes=50_000), Agent()
    large = [pickle.dumps(outline_of(Agent(seed=seed).step().body())) for seed in range(150)]
    small = [pickle.dumps(outline_of(claude(f"Question {number}"))) for number in range(500)]
    last, following = outline_of(agent.body()), outline_of(agent.step().body())
    tracemalloc.start()
    for outline in (*large, pickle.dumps(last), *small):
        remember(memory, pickle.loads(outline))
    gc.collect()
    used_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 100_000 < used_bytes < 250_000
    assert memory.recall("team", following).continued


def test_a_long_conversation_takes_the_room_of_two_calls():
    memory, agent = ConversationMemory(), Agent()
    for _ in range(30):
        remember(memory, outline := outline_of(agent.step().body()))
    remember(alone := ConversationMemory(), outline)
    assert memory.used_bytes < 2.1 * alone.used_bytes
