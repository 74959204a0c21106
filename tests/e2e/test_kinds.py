"""--for: each kind's own rows, requests and servers."""

import csv
import json
import shlex
from collections import Counter

import pytest
from harness import INSTANT, metadata, row, rows
from mock_server import Request
from models import model_file, simulate
from test_shards import run_shards
from trees import tree, write_trees


def given(*settings):
    return [word for setting in settings for word in ("--for", setting)]


def synthetic(kind, isl, osl, rate):
    return given(f"{kind}:isl={isl}", f"{kind}:osl={osl}", f"{kind}:rate={rate}")


def two_kinds(count=8, every=10):
    """The reply's length tells the kinds apart: 2 for chat, 3 for rag. All have one prompt."""
    return [
        row(i * every, 64, 2 + i % 2, hash_ids=[1], kind=("chat", "rag")[i % 2])
        for i in range(count)
    ]


def by_kind(server):
    return {("chat", "rag")[r["body"]["max_completion_tokens"] - 2]: r for r in server.requests}


def listing(*models, pages=None):
    def get(request):
        page = ({"/v1/models": {"data": list(models)}} | (pages or {})).get(request.path)
        request.reply(200 if page else 404, page or {})

    return get


def counts(result):
    return Counter(metadata(result.records, "kind"))


def test_a_kind_gets_its_own_model_fields_and_headers_and_no_secret_is_kept(replay, mock):
    server = mock(get=listing({"id": "m"}, {"id": "lora", "parent": "m"}))
    own = given("chat:model=lora", "chat:cache-salt=sesame1", "chat:header=X-Key: sesame2")
    own += given('chat:extra={"top_p": 0.5, "api_key": "sesame3"}', "chat:api-key=sesame4")
    common = ("--extra", '{"top_p": 1, "seed": 7}', "--api-key", "sesame5")
    result = replay.run(two_kinds(), "--url", server.url, *common, *own)
    assert result.code == 0, result
    chat, rag = by_kind(server)["chat"], by_kind(server)["rag"]
    keys = ("model", "top_p", "seed", "cache_salt")
    assert [chat["body"].get(key) for key in keys] == ["lora", 0.5, 7, "sesame1"]
    assert [rag["body"].get(key) for key in keys] == ["m", 1, 7, None]
    assert (chat["headers"]["X-Key"], rag["headers"]["X-Key"]) == ("sesame2", None)
    assert [r["headers"]["Authorization"][-7:] for r in (chat, rag)] == ["sesame4", "sesame5"]
    assert sorted(probe["body"]["model"] for probe in server.probes) == ["lora", "m"]
    assert metadata(result.records, "model") == ["lora", "m"] * 4
    assert result.summary["cache"]["ideal"] == 6 / 8
    assert "sesame" not in repr(result)
    assert not [path for path in result.folder.iterdir() if b"sesame" in path.read_bytes()]
    assert "chat:cache-salt=$FOR_CHAT_CACHE_SALT" in shlex.split(result.file("run.json")["command"])


def test_a_kind_has_its_own_server_with_its_own_model_context_and_credentials(replay, mock):
    short = mock(get=listing({"id": "small", "max_model_len": 100}))
    long = mock(get=listing({"id": "large", "max_model_len": 9000}))
    trace = [r | {"input_length": 900} if r["kind"] == "rag" else r for r in two_kinds()]
    url = long.url.replace("//", "//me:sesame@")
    flags = ("--url", short.url, "--api-key", "for-the-run", "--block-size", 64)
    result = replay.run(trace, *flags, *given(f"rag:url={url}"))
    assert result.code == 0, result
    assert (list(by_kind(short)), list(by_kind(long))) == (["chat"], ["rag"])
    assert long.requests[0]["headers"]["Authorization"].startswith("Basic")
    assert metadata(result.records, "model") == ["small", "large"] * 4
    assert [group["request_count"]["avg"] for group in result.summary["by_url"].values()] == [4, 4]
    assert not [path for path in result.folder.iterdir() if b"sesame" in path.read_bytes()]

    swapped = replay.run(trace, *given(f"chat:url={long.url}", f"rag:url={short.url}"), *flags[4:])
    assert swapped.code == 2 and "the context limit of 100 tokens will fail 4 rows" in swapped.err
    unknown = replay.run(trace, *flags, *given("rag:model=nope"))
    assert "no model 'nope'; give --for rag:model=NAME one of 'small'" in unknown.err
    assert "'chat' has no server" in replay.run(trace, *given(f"rag:url={long.url}")).err


def test_a_sweep_over_a_kinds_server_resumes_and_keeps_its_password_out(replay, mock):
    common, first, second = mock(), mock(), mock()
    urls = f"rag:url={first.url},{second.url.replace('//', '//me:sesame@')}"
    flags = (replay.trace(two_kinds()), "--url", common.url, "--vary", urls, "--max-lateness", "1h")
    for _ in range(2):
        assert replay("sweep", *flags, "-o", "s").code == 0
        assert [len(server.requests) for server in (common, first, second)] == [8, 4, 4]
    files = [path for path in (replay.folder / "s").rglob("*") if path.is_file()]
    assert files and not [path for path in files if b"sesame" in bytes(path) + path.read_bytes()]
    assert "--for differs" in replay("sweep", *flags, "-o", "s", *given("chat:cache-salt=a")).err


SGLANG = {"model_path": "m", "enable_priority_scheduling": True}
LOW_FIRST = SGLANG | {"schedule_low_priority_values_first": True}
DYNAMO = b"# TYPE dynamo_frontend_requests_total counter\ndynamo_frontend_requests_total 1\n"


@pytest.mark.parametrize(
    "owner, pages, high, normal",
    [
        ("vllm", {}, -100, None),
        ("", {"/server_info": SGLANG}, 200, 100),
        ("sglang", {"/server_info": LOW_FIRST}, 0, 100),
        ("tensorrt_llm", {}, 1, None),
        ("", {"/metrics": DYNAMO}, {"priority": 200, "osl": 9}, {"priority": 100, "osl": 9}),
    ],
)
def test_priority_is_sent_as_the_engine_takes_it(replay, mock, owner, pages, high, normal):
    server = mock(get=listing({"id": "m", "owned_by": owner}, pages=pages))
    extra = ("--extra", '{"nvext": {"agent_hints": {"osl": 9}}}')
    result = replay.run(two_kinds(), "--url", server.url, *extra, *given("chat:priority=high"))
    assert result.code == 0 and "priority" not in result.warnings, result
    bodies = [by_kind(server)[kind]["body"] for kind in ("chat", "rag")]
    if "/metrics" in pages:
        assert [body["nvext"]["agent_hints"] for body in bodies] == [high, normal]
    else:
        assert [body.get("priority") for body in bodies] == [high, normal]


def test_a_priority_that_cannot_work_is_named_before_the_run(replay, mock):
    def run(server):
        return replay.run(two_kinds(), "--url", server.url, *given("chat:priority=high"))

    def refuse(request):
        refusal = {"error": {"message": "priority is off"}}
        request.reply(400, refusal) if "priority" in request.body else Request.serve(request)

    assert "the field for a priority is not known" in run(mock()).err
    strict = mock(get=listing({"id": "m", "owned_by": "vllm"}), probe=refuse)
    assert "priority is off" in run(strict).err and not strict.requests
    off = {"/server_info": SGLANG | {"enable_priority_scheduling": False}}
    result = run(mock(get=listing({"id": "m"}, pages=off)))
    assert "without --enable-priority-scheduling" in result.warnings
    assert result.summary["priority"]["no_effect"] is True


def test_an_adapter_of_sglang_is_asked_for_after_its_base_model(replay, mock):
    models = [{"id": "m"}, {"id": "lora", "parent": "m"}]
    server = mock(get=listing(*(model | {"owned_by": "sglang"} for model in models)))
    assert replay.run(two_kinds(), "--url", server.url, *given("chat:model=lora")).code == 0
    assert by_kind(server)["chat"]["body"]["model"] == "m:lora"


@pytest.mark.parametrize(
    "settings, extra, hits",
    [
        ([], {}, 7),
        (["chat:cache-salt=a"], {}, 6),
        (["chat:cache-salt=a", "rag:cache-salt=a"], {}, 7),
        (["chat:model=lora"], {}, 6),
        (["chat:model=m"], {}, 7),
        ([], {"cache_salt": "a"}, 6),
        ([], {"model": "lora"}, 6),
        (["chat:cache-salt=a"], {"cache_salt": "a"}, 7),
    ],
)
def test_salts_and_adapters_split_every_cache_alike(replay, settings, extra, hits):
    trace = [r | {"input_length": 72} for r in two_kinds(every=30)]
    trace = [r | {"extra": extra} if r["kind"] == "rag" else r for r in trace]
    flags = ("--model", "m", "--block-size", 64, *given(*settings))
    live = replay.run(trace, "--stub", *INSTANT, *flags)
    simulated = simulate(replay, trace, "--like", model_file(replay), *flags)
    expected = pytest.approx(hits * 64 / (8 * 72))
    for cache in (live.summary["cache"], simulated.summary["cache"]):
        assert (cache["ideal"], cache["reported"]) == (expected, expected)


def test_traces_with_their_own_block_sizes_and_histories_mix_with_synthetic_rows(replay):
    base = [row(i * 1000, 128, hash_ids=[1, 10 + i], kind="chat") for i in range(11)]
    docs = [row(i * 1000, 96, hash_ids=[1, 10 + i]) for i in range(4)]
    turns = [row(0, 20, 5, session_id="s"), {"session_id": "s", "input_length": 7, "delay": 5}]
    turns[1]["output_length"] = 1
    flags = given(f"docs:trace={replay.trace(docs)}", "docs:block-size=48")
    flags += given(f"talk:trace={replay.trace(turns)}", "chat:copies=2")
    flags += [*synthetic("bulk", 100, 2, 3), "--arrivals", "constant"]
    result = simulate(replay, base, "--like", model_file(replay), "--block-size", 64, *flags)
    assert counts(result) == {"chat": 22, "docs": 4, "talk": 2, "bulk": 30}, result
    kinds = result.summary["by_kind"]
    ideal = {kind: figures["cache"]["ideal"] for kind, figures in kinds.items()}
    assert ideal == pytest.approx({"chat": 5 / 11, "docs": 3 / 8, "talk": 20 / 52, "bulk": 0})
    assert kinds["talk"]["input_sequence_length"]["max"] == 32
    validated = replay("validate", replay.trace(base), "--block-size", 64, *flags, "--json")
    assert {kind: found["rows"] for kind, found in validated.json["kinds"].items()} == counts(
        result
    )


def test_agent_trees_mix_with_plain_rows_from_either_side(replay):
    trees = write_trees(replay.new_path(".jsonl"), [tree("a"), tree("b")])
    plain = replay.trace(rows(5, 50, input_length=40, hash_ids=[1], kind="chat"))
    alone = simulate(replay, trees, "--like", model_file(replay))
    added = given(f"agent:trace={trees}", f"more:trace={trees}")
    first = replay.run(plain, "--stub", *INSTANT, *added)
    assert (first.code, counts(first)) == (0, {"chat": 5, "agent": 18, "more": 18}), first
    for kind in ("agent", "more"):
        assert first.summary["by_kind"][kind]["cache"]["ideal"] == alone.summary["cache"]["ideal"]
    second = replay.run(trees, "--stub", *INSTANT, *given(f"chat:trace={plain}"))
    assert (second.code, counts(second)) == (0, {"chat": 5, "root": 12, "subagent": 6}), second


def test_a_synthetic_kind_comes_at_the_same_times_beside_any_other(replay):
    def due(*flags):
        result = simulate(replay, "--duration=20", "--like", model_file(replay), *flags)
        assert result.code == 0, result
        return sorted(r["metadata"]["due_ns"] for r in result.records if "kind" in r["metadata"])

    def gaps(times):
        return [time - times[0] for time in times]

    chat = synthetic("chat", 50, 2, 5)
    alone = gaps(due(*chat))[:60]
    assert gaps(due(*chat, "--isl", 900, "--osl", 2, "--rate", 1))[:60] == alone
    assert gaps(due(*chat, "--seed", 1))[:60] != alone


def test_shards_send_each_kind_its_own_way_and_merge(replay, mock):
    server = mock(get=listing({"id": "m"}, {"id": "lora", "parent": "m"}))
    flags = ("--url", server.url, *synthetic("bulk", 20, 2, 100), *given("bulk:model=lora"))
    run_shards(replay, two_kinds(20), *flags, "--arrivals", "constant")
    assert replay("merge", "out").code == 0
    summary = json.loads((replay.folder / "out/profile_export_aiperf.json").read_text())
    served = {kind: (f["offered"], f["served_share"]) for kind, f in summary["by_kind"].items()}
    assert served == {"bulk": (19, 1), "chat": (10, 1), "rag": (10, 1)}
    assert {request["body"]["model"] for request in server.requests} == {"m", "lora"}


def test_a_starved_kind_shows_and_an_objective_is_drawn_over_its_own_kind(replay):
    """Every step takes 100 ms, and a step with rag's prompt takes 600 ms."""
    model = model_file(replay, {"floor_ms": 100, "token_us": 1000}, batch_tokens=8192)
    trace = [row(i * 5000, 10, 4, kind="chat") for i in range(10)]
    trace += [row(i * 5000 + 150, 599, 20 if i else 1, kind="rag") for i in range(10)]
    limits = ("--timeout", "2s", "--max-error-rate", 1)
    objectives = ("--slo", "chat:stall:p50=500", "--slo", "chat:ttft:p99.9=150")
    result = simulate(replay, trace, "--like", model, *limits, *objectives)
    chat, rag = (result.summary["by_kind"][kind] for kind in ("chat", "rag"))
    stalls = {"longer_than_ms": 250, "count": 10, "requests": 10, "share": 1, "longest_ms": 600}
    assert chat["stalls"] == stalls
    # After the first token, gaps of 100, 600 and 100 ms miss 2, 12 and 2 deadlines.
    assert chat["fluidity"] == pytest.approx(1 / 17)
    assert (chat["served_share"], rag["served_share"], rag["stalls"]) == (1, 0.1, None)
    assert "the kind rag was starved: 10% of its 10 requests" in result.warnings
    judged = [(slo["observed"], slo["passed"]) for slo in result.summary["slos"]]
    assert judged == [(600, False), (100, True)]
    assert "p99.9" in result.out.split("By kind")[1].splitlines()[1]
    report = (result.folder / "report.html").read_text()
    assert "TTFT of chat" in report and "Longest stall of chat" in report
    lines = (result.folder / "profile_export_aiperf.csv").read_text().splitlines()
    table = {line[0]: line[1] for line in csv.reader(lines) if line}
    assert table["Time to First Token (ms) [chat]"] == "100.00"
    assert table["Served Share (%) [rag]"] == "10.00"


@pytest.mark.parametrize(
    "command, settings, message",
    [
        ("validate", ["cht:priority=high"], "no row has the kind 'cht'; the kinds are chat, rag"),
        ("validate", ["chat:prio=high"], "'prio' is not a setting of a kind; there are model,"),
        ("validate", ["chat:priority=1"], "use high, normal or low"),
        ("validate", ["priority=high"], "is not KIND:NAME=VALUE"),
        ("validate", ["chat:rate=2"], "needs all of isl, osl and rate"),
        ("validate", ["chat:isl=9", "chat:osl=2", "chat:rate=900"], "has rows of that kind"),
        ("validate", ["new:trace=absent.jsonl"], "--for new: "),
        ("validate", ["chat:copies=0", "rag:copies=0"], "no row is left"),
        ("validate", [f"k{i}:copies=1" for i in range(65)], "over 64 kinds"),
        ("run --stub", ["chat:url=127.0.0.1:9"], "this run uses none"),
        ("run --stub", ["chat:workers=1"], "a pool of a simulation"),
        ("run --stub --rate 1", ["a:isl=9", "a:osl=2", "a:rate=1"], "which --rate would ignore"),
        ("simulate --kv-tokens 9k", ["chat:header=A: b"], "are for a live run"),
        ("sweep --kv-tokens 9k --vary chat:copies=1,2", ["chat:copies=3"], "chat:copies is varied"),
        ("sweep --kv-tokens 9k --without-each-kind --rate 1", [], "needs the rows' own times"),
    ],
)
def test_what_cannot_work_is_refused_with_its_remedy(replay, command, settings, message):
    result = replay(*command.split(), replay.trace(two_kinds()), *given(*settings))
    assert result.code == 2 and message in result.err, result
