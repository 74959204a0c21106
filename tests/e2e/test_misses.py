"""Why the cache missed: in a recording, in a log, and in a replay."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import CLOCK, PATHS, body_of, post, start_recording, stop, tool, traffic
from harness import INSTANT, metadata, read_lines, row, wait_until
from logs import EPOCH, chat, converted, litellm, text, tokens_of

HABITS = [
    "system_changed",
    "tools_changed",
    "tools_reordered",
    "history_rewritten",
    "history_shortened",
    "model_changed",
]


def record(replay, api, requests, *stub_flags, names_sessions=False):
    proxy = start_recording(replay, replay.stub(*INSTANT, *stub_flags).url)
    for conversation, body, _ in requests:
        headers = {"session-id": f"s{conversation}"} if names_sessions else {}
        assert post(proxy.url, PATHS[api], body, headers)[0] == 200
    result = stop(proxy)
    assert result.code == 0, result
    return result


def reasons(result):
    return [miss and miss["reason"] for miss in metadata(result.sent, "cache_miss")]


def counts(cache):
    return {miss["reason"]: miss["requests"] for miss in cache["misses"]}


def as_log(requests):
    return [{"timestamp": EPOCH + k, "request": body} for k, (_, body, _) in enumerate(requests)]


@pytest.mark.parametrize("habit", [None, *HABITS])
@pytest.mark.parametrize("api", PATHS)
def test_each_planted_reason_is_named_and_no_other(replay, api, habit):
    seed = len(f"{api}{habit}")
    requests = list(traffic(api, habit, seed))
    result = record(replay, api, requests, names_sessions=seed % 2 == 0)
    planted = [reason for _, _, reason in requests]
    assert reasons(result) == planted
    expected = Counter(filter(None, planted))
    assert counts(result.summary["cache"]) == expected
    assert counts(converted(replay, as_log(requests)).json["cache"]) == expected
    # Whatever the habit, the turns of a conversation are found.
    pairs = set(
        zip(metadata(result.sent, "conversation_id"), (k for k, _, _ in requests), strict=True)
    )
    assert len(pairs) == 5


@pytest.mark.parametrize("habit", ["system_changed", "tools_reordered", "model_changed"])
def test_the_mended_hit_rate_is_that_of_an_agent_without_the_habit(replay, habit):
    clean = record(replay, "chat", traffic("chat")).summary["cache"]["reported"]
    result = record(replay, "chat", traffic("chat", habit))
    cache = result.summary["cache"]
    [miss] = cache["misses"]
    assert miss["hit_rate_if_mended"] == pytest.approx(clean, abs=0.01)
    assert cache["reported"] < clean - 0.15
    # The trace has the habit too.
    again = replay.run(result.folder / "trace.jsonl", "--stub", *INSTANT).summary["cache"]
    assert again["reported"] == pytest.approx(cache["reported"], abs=0.02)
    assert miss["place"] == {"system_changed": len(CLOCK), "tools_reordered": 1}.get(habit)
    if habit == "system_changed":
        assert "the system prompt changes at byte 14 in 29 of 30 requests" in result.out
        assert "at byte 14" in (result.folder / "report.html").read_text()


def test_the_place_is_the_index_in_the_requests_own_list(replay):
    places = {}
    for api in PATHS:
        requests = list(traffic(api, "history_shortened"))
        places[api] = converted(replay, as_log(requests)).json["cache"]["misses"][0]["where"]
    assert places == {"chat": "message 2", "messages": "message 1", "responses": "message 1"}


def named(replay, *calls, **more):
    log = [litellm(k, messages, **more) for k, messages in enumerate(calls)]
    return counts(converted(replay, log).json["cache"])


SYSTEM = text("system", 400)
A, B, C, D, E, F, G = (text(k, 150) for k in range(7))


@pytest.mark.parametrize("session", [{}, {"session_id": "s"}], ids=["no session", "one session"])
@pytest.mark.parametrize(
    "calls",
    [
        [chat(A, system=SYSTEM), chat(B, system=SYSTEM), chat(A, system=SYSTEM)],
        [chat(A, system=SYSTEM), chat(A, system=text("other", 400))],
        [chat(A, B, C, D, question, system=SYSTEM) for question in (E, F, G)],
        [chat(A, system=SYSTEM), chat(A, B, C, system=SYSTEM), chat(A, D, E, system=SYSTEM)],
        [chat(A), chat(A, B, C), chat(A, B, C, D, E), chat(A, B, F)],
        [chat("hi", system=f"{SYSTEM} {text(k, 600)} Answer briefly.") for k in range(3)],
        [chat(*turns, system=text(k, 200)) for turns in (["hi"], ["hi", "ok", A]) for k in "ab"],
        [chat(A, system=SYSTEM), chat(A, B, C, system=SYSTEM), chat(D, system=SYSTEM)],
        [chat(document, "I have read it.", G, system=SYSTEM) for document in (A, B, C)],
        [
            chat(*turns, system=f"In /home/{user}\n{SYSTEM}")
            for turns in ([A], [A, B, C])
            for user in "ab"
        ],
    ],
    ids=[
        "questions",
        "two programs",
        "examples",
        "regenerated",
        "edited",
        "retrieved",
        "alike",
        "next task",
        "documents",
        "users",
    ],
)
def test_ordinary_traffic_has_no_reason(replay, calls, session):
    assert named(replay, *calls, **session) == {}


def test_single_questions_under_a_system_prompt_that_changes_at_both_ends(replay):
    calls = [chat(text(k, 50), system=f"{k} o'clock. {SYSTEM} Request {k}") for k in range(9, 13)]
    assert named(replay, *calls) == {"system_changed": 3}


def test_a_model_that_reports_no_hits_is_not_blamed_for_anothers(replay, mock):
    def answer(request):
        counts_hits = request.body["model"] == "a"
        request.serve(prompt_tokens=560, **({"cached_tokens": 560} if counts_hits else {}))

    proxy = start_recording(replay, mock(answer).url)
    for model in "abab":
        post(proxy.url, PATHS["chat"], body_of("chat", chat(A), SYSTEM, model=model))
    result = stop(proxy)
    # The first hit was of nothing that the recording saw.
    assert result.summary["cache"]["misses"] == [] and "will hit less" in result.warnings


def test_other_ways_of_changing_a_history(replay):
    history = [
        chat(A, system=SYSTEM),
        chat(A, B, C, system=SYSTEM),
        chat(A, B, C, D, E, system=SYSTEM),
    ]
    summary = chat("A summary of the conversation so far: " + text("summary", 200), system=SYSTEM)
    assert named(replay, *history, summary, session_id="s") == {"history_shortened": 1}
    assert named(replay, *history, summary) == {"history_shortened": 1}
    kept_task = [*chat(A, system=SYSTEM), *chat(text("summary", 200), F, G)]
    assert named(replay, *history, kept_task) == {"history_shortened": 1}

    thought = chat(A, B, C)
    thought[1]["reasoning_content"] = text("thought", 100)
    assert named(replay, chat(A), thought, chat(A, B, C, D, E)) == {"history_rewritten": 1}


def test_a_marker_that_moves_changes_nothing_and_a_reordered_schema_does(replay):
    def turn(contents, marked, tools):
        messages = chat(*([{"type": "text", "text": words}] for words in contents))
        messages[marked]["content"][0]["cache_control"] = {"type": "ephemeral"}
        return 0, body_of("messages", messages, SYSTEM, tools), None

    plain = tool("read")
    reordered = plain | {"parameters": dict(reversed(plain["parameters"].items()))}
    turns = [
        turn([A], 0, [plain]),
        turn([A, B, C], 2, [plain]),
        turn([A, B, C, D, E], 4, [reordered]),
    ]
    assert reasons(record(replay, "messages", turns)) == [None, None, "tools_changed"]


def test_a_change_that_the_server_forgives_is_no_miss(replay):
    calls = [chat(*turns, system=f"cch={len(turns)}\n{SYSTEM}") for turns in ([A], [A, B, C])]
    hit = {"metadata": {"usage_object": {"cache_read_input_tokens": tokens_of(calls[0])}}}
    assert named(replay, *calls) == {"system_changed": 1}
    assert (
        counts(converted(replay, [litellm(0, calls[0]), litellm(1, calls[1], **hit)]).json["cache"])
        == {}
    )


def test_a_server_that_keeps_too_little_is_named(replay):
    requests = list(traffic("chat"))
    result = record(replay, "chat", requests, "--tier", "gpu=64")
    assert reasons(result) == [None] + ["not_kept"] * 29
    assert "nothing changed, but the server had not kept the prefix" in result.out
    assert result.summary["cache"]["shortfall"]["requests"] == 29


def test_requests_that_leave_before_the_first_token_are_concurrent(replay, mock):
    def answer(request):
        wait_until(lambda: len(server.requests) == 3)
        request.serve(prompt_tokens=560, prompt_tokens_details={"cached_tokens": 0})

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    bodies = [body_of("chat", chat(question), SYSTEM) for question in (A, B, C)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda body: post(proxy.url, PATHS["chat"], body), bodies))
    assert counts(stop(proxy).summary["cache"]) == {"concurrent": 2}


def test_a_retry_after_a_refusal_could_not_have_hit(replay, mock):
    def answer(request):
        if len(server.requests) == 1:
            request.reply(429, {})
        else:
            request.serve(prompt_tokens=560, prompt_tokens_details={"cached_tokens": 0})

    server = mock(answer)
    proxy = start_recording(replay, server.url)
    body = body_of("chat", chat(A), SYSTEM)
    assert [post(proxy.url, PATHS["chat"], body)[0] for _ in "12"] == [429, 200]
    result = stop(proxy)
    assert result.summary["cache"]["misses"] == [] and result.summary["cache"]["ideal"] == 0
    assert len(read_lines(result.folder / "trace.jsonl")) == 1


def test_a_log_tells_the_servers_reasons_apart(replay):
    def call(second, messages, cached, server="a"):
        usage = {"usage_object": {"prompt_tokens_details": {"cached_tokens": cached}}}
        return litellm(second, messages, metadata=usage, api_base=server)

    turns = [chat(*(text(k, 150) for k in range(2 * turn + 1)), system=SYSTEM) for turn in range(4)]
    log = [
        call(0, turns[0], 0),
        call(0.005, chat(G, system=SYSTEM), 0),
        call(1, turns[1], tokens_of(turns[0])),
        call(2, turns[2], 0, "b"),
        call(3, turns[3], 400, "b"),
    ]
    found = converted(replay, log).json["cache"]["misses"]
    # Each loses the whole blocks of the turn before it, less what it hit.
    lost = {
        "other_server": tokens_of(turns[1]) // 16 * 16,
        "not_kept": tokens_of(turns[2]) // 16 * 16 - 400,
    }
    assert [(m["reason"], m["tokens"]) for m in found[:2]] == list(lost.items())
    assert found[2]["reason"] == "concurrent" and "api_base" not in json.dumps(found)


def test_a_log_without_text_has_unknown_misses(replay):
    assert converted(replay, [litellm(0, [], prompt_tokens=50)]).json["cache"]["misses"] is None


def test_a_replay_names_the_other_server(replay):
    urls = [word for _ in "ab" for word in ("--url", replay.stub(*INSTANT).url)]
    trace = [row(0, 512, hash_ids=[1, 2])] * 2
    result = replay.run(trace, *urls, "--block-size", 256, "--concurrency", 1)
    [miss] = result.summary["cache"]["misses"]
    assert (miss["reason"], miss["requests"]) == ("other_server", 1) and miss["tokens"] >= 496
