"""Who slows whom: planted mixes, the experiment that checks them, and the remedies."""

import json
import re

import pytest
from harness import SANITIZER, metadata, row
from models import into_folder, model_file, simulate
from test_kinds import given, synthetic

SEEDS = range(2 if SANITIZER else 20)
CHAT = synthetic("chat", 300, 40, 4) + given("chat:isl-stddev=100", "chat:osl-stddev=10")
RAG = synthetic("rag", 8000, 10, 0.5) + given("rag:isl-stddev=2000")
BYSTANDER = synthetic("tagger", 100, 5, 3)
# The culprit, what it does to chat, and the flags.
MIXES = {
    "prompts": ("rag", "TTFT behind the prompts of", RAG),
    "sglang": ("rag", "TTFT behind the prompts of", [*RAG, "--engine", "sglang"]),
    "chunks": ("rag", "behind the prompts of", [*RAG, "--long-prefill-tokens", 1024]),
    "places": (
        "batch",
        "TTFT waiting for room in the batch behind",
        [*synthetic("batch", 100, 400, 1), "--max-running", 9],
    ),
    "context": (
        "long",
        "on the replies of",
        [*synthetic("long", 30_100, 200, 0.5), *given("long:shared-prefix=30000")],
    ),
}


def play(replay, command, *flags, seconds=60):
    model = model_file(replay, kv_tokens=2_000_000)
    return into_folder(replay, command, f"--duration={seconds}", "--like", model, *flags)


def losses(pairs, kind="chat"):
    return {p["by"]: p["ttft_ms"] + (p["decode_ms"] or 0) for p in pairs if p["kind"] == kind}


@pytest.mark.parametrize("mix", MIXES)
def test_the_main_culprit_is_named(replay, mix):
    culprit, words, flags = MIXES[mix]
    right = 0
    for seed in SEEDS:
        result = play(replay, "simulate", *CHAT, *BYSTANDER, *flags, "--seed", seed)
        lost = losses(result.summary["interference"])
        right += max(lost, key=lost.get, default=None) == culprit
    assert right >= len(SEEDS) - len(SEEDS) // 20
    opening = " ".join(result.out.split("SIMULATED, not measured")[0].split())
    assert re.search(rf"spends \d+% of its [^.]*{words} {culprit}", opening), opening


@pytest.mark.parametrize("hides_pools", [False, True])
def test_none_is_named_where_kinds_do_not_meet(replay, hides_pools):
    """Both kinds queue, but each on its own worker, which a gateway may hide."""
    named = 0
    for seed in SEEDS:
        flags = (*synthetic("chat", 2000, 20, 3), *RAG, *given("rag:workers=1"), "--seed", seed)
        result = play(replay, "simulate", *flags)
        assert set(metadata(result.records, "url_index")) == {None, 1}
        if hides_pools:
            records = result.folder / "profile_export.jsonl"
            records.write_text(records.read_text().replace('"url_index":1,', ""))
            assert replay("report", result.folder).code == 0
            assert result.summary["by_url"]["worker 1"]["request_count"]["avg"] == 0
        named += bool(result.summary["interference"])
    assert named <= len(SEEDS) // 20


@pytest.mark.parametrize("mix", MIXES)
def test_the_time_lost_is_what_leaving_the_culprit_out_gains(replay, mix):
    culprit, _, flags = MIXES[mix]
    sweep = play(replay, "sweep", *CHAT, *flags, "--without-each-kind", "--json", seconds=180)
    assert sweep.code == 0, sweep
    points = sweep.json["deployments"]
    left_out = [point["settings"]["without"] for point in points]
    assert left_out[0] == "(nothing)" and set(left_out[1:]) == {"chat", culprit}
    whole = sweep.file(f"{points[0]['folder']}/profile_export_aiperf.json")
    said, measured = (
        next(pair for pair in found["interference"] if pair["kind"] == "chat")
        for found in (whole, sweep.json)
    )
    parts = [part for part in ("ttft", "decode") if measured[f"{part}_share"] > 0.1]
    assert parts
    for part in parts:
        assert said[f"{part}_ms"] == pytest.approx(measured[f"{part}_ms"], rel=0.25)


def test_a_loss_that_follows_by_hand(replay):
    """Every other chat comes 100 ms into a prefill of 1 s, and so waits 900 ms longer."""
    model = model_file(replay, {"floor_ms": 10, "token_us": 100}, batch_tokens=16_384)
    trace = [row(i * 2000 + 100, 100, 1, kind="chat") for i in range(20)]
    trace += [row(i * 4000, 10_000, 1, kind="rag") for i in range(10)]
    result = simulate(replay, trace, "--like", model)
    (pair,) = result.summary["interference"]
    assert (pair["kind"], pair["by"], pair["decode_ms"]) == ("chat", "rag", None)
    assert pair["ttft_ms"] == pytest.approx(450)
    assert "chat spends 98% of its TTFT behind the prompts of rag." in result.out


def test_the_stub_shows_the_culprit_and_that_it_ignores_priority(replay):
    """Four prompts of 100 ms come at once, and a chat just after them."""
    trace = [row(i * 600, 1000, 2, kind="rag") for i in range(8) for _ in range(4)]
    trace += [row(i * 600 + at, 10, 2, kind="chat") for i in range(8) for at in (50, 520)]
    result = replay.run(trace, "--stub", "--prefill-rate", "10k", *given("chat:priority=high"))
    assert list(losses(result.summary["interference"])) == ["rag"], result
    assert "priority had no effect" in result.warnings


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_the_order_of_service_shows_whether_priority_worked(replay, engine):
    flags = (*CHAT, *synthetic("rag", 4000, 10, 3), *given("rag:priority=low"), "--engine", engine)
    off = play(replay, "simulate", *flags)
    assert "priority has no effect, as the simulated queue is fcfs" in off.warnings
    assert off.summary["priority"]["chances"] > 20 and off.summary["priority"]["passed"] == 0
    on = play(replay, "simulate", *flags, "--queue-order", "priority")
    order = on.summary["priority"]
    assert order["no_effect"] is False and order["passed"] > 0.9 * order["chances"] > 20
    assert "priority" not in on.warnings


def test_the_records_say_when_they_cannot_tell(replay):
    many = [row(i, kind=f"k{i}") for i in range(65)]
    cases = [
        (simulate(replay, many, "--like", model_file(replay)), "the limit is 64"),
        (simulate(replay, many[:2], "--kv-tokens", "9k"), "no latencies"),
        (replay.run(many[:2], "--stub", "--no-stream"), "not streamed"),
    ]
    for result, reason in cases:
        assert result.summary["interference"] == []
        assert reason in result.summary["interference_reason"]


def test_one_sweep_compares_the_remedies_kind_by_kind(replay):
    axes = ("--vary", "long-prefill-tokens=0,256", "--vary", "rag:workers=0,1")
    sweep = play(replay, "sweep", *CHAT, *RAG, *axes, "--slo", "chat:ttft:p90=100")
    assert sweep.out.startswith("SIMULATED: 1 WORKER"), sweep
    trade = r"long-prefill-tokens=256 helps chat \(TTFT p90 -\d+%\).*; it costs .*rag \(TTFT"
    assert re.search(trade, sweep.out) and "rag:workers=1, on 2 workers, helps chat" in sweep.out
    data = (sweep.folder / "data.json").read_text()
    assert [point["workers"] for point in json.loads(data)["deployments"]] == [1, 1, 2, 2]
    assert replay("report", sweep.folder).code == 0
    assert (sweep.folder / "data.json").read_text() == data


def test_a_search_raises_every_kind_of_the_mix(replay):
    flags = ("--isl", 300, "--osl", 10, "--rate", 4, *synthetic("rag", 4000, 5, 1))
    sweep = play(replay, "sweep", *flags, "--speeds", "1,2", "--arrivals", "constant", seconds=20)
    for load in (1, 2):
        kinds = sweep.file(f"point-{load}x/profile_export_aiperf.json")["by_kind"]
        offered = [kinds[kind]["offered"] for kind in ("(none)", "rag")]
        assert offered == pytest.approx([80 * load, 20 * load], abs=1)
