"""What holds for every set of runs: axes, one judge, storing, interrupting and resuming."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from harness import INSTANT, read_lines, row, rows, wait_until
from models import into_folder, model_file

CASES = Path(__file__).with_name("cases")
RELEASED = Path(__file__).with_name("released")
# One at a time, each of these takes 100 ms, so a worker serves ten a second.
STEP_TIME = {"floor_ms": 10, "token_us": 100}
SLO = ("--slo", "ttft:p90=300")
LIVE = ("--max-lateness", "1h", "--min-coverage", 0, "--no-metrics")


@pytest.fixture
def like(replay):
    return "--like", model_file(replay, STEP_TIME, max_running=1)


def steady(rate, count=60):
    return [row(1000 * i / rate, 900, 2) for i in range(count)]


def sweep(replay, trace, *args):
    return into_folder(replay, "sweep", trace, *args, "--json")


def outcomes(result):
    return {
        (entry["load"], *entry["settings"].values()): entry["outcome"]
        for entry in result.json["deployments"]
    }


def test_any_setting_is_an_axis(replay, like):
    # At 15 a second, a worker keeps up only with prompts of half the length, or two at a time.
    axes = ("--vary", "workers=2,1", "--vary", "scale-isl=0.5,1")
    result = sweep(replay, steady(15), *like, *SLO, *axes)
    assert outcomes(result) == {
        (1, "0.5", "1"): "met",
        (1, "0.5", "2"): "met",
        (1, "1", "1"): "missed",
        (1, "1", "2"): "met",
    }
    assert result.code == 0 and "is 1 worker with scale-isl=0.5" in result.err
    best = result.json["answers"][0]["fewest"]
    assert result.file(f"{best['folder']}/run.json")["selected"]["input_tokens"] == 60 * 450
    assert replay("report", result.folder, "--json").json == result.json


def test_a_live_sweep_varies_switches_and_json_and_keeps_secrets_out(replay, mock):
    server = mock()
    axes = (
        *("--vary", "no-ignore-eos=off,on"),
        *("--vary", 'extra={"top_p":1,"stop":"{"},{"top_p":0}'),
        *("--vary", "api-key=hush-hush-one"),
    )
    result = sweep(replay, rows(1), "--url", server.url, *LIVE, *axes)
    sent = [("ignore_eos" in r["body"], r["body"]["top_p"]) for r in server.requests]
    assert result.code == 0 and sent == [(True, 1), (True, 0), (False, 1), (False, 0)]
    assert result.json["deployments"][0]["settings"]["api-key"].startswith("#1-")
    for path in result.folder.rglob("*"):
        assert "hush" not in str(path) and (path.is_dir() or "hush" not in path.read_text())


def test_a_point_says_when_its_speed_shortens_the_duration(replay, like):
    # The last row is due after 59 s, and so after 14.75 s at four times the speed.
    said = sweep(replay, steady(1), *like, "--duration", 30, "--vary", "speed=1,4").err
    assert said.count("the whole trace lasts only") == 1 and "lasts only 14.8 s" in said


def test_a_varied_speed_or_rate_is_the_load_axis(replay, like):
    speeds = sweep(replay, steady(4), *like, *SLO, "--vary", "speed=1,2,4").json
    assert (speeds["axis"], speeds["max_load"]) == ("speed", 2)
    rates = sweep(replay, steady(1), *like, *SLO, "--arrivals=constant", "--vary", "rate=8,16").json
    assert (rates["axis"], rates["max_load"]) == ("rate", 8)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--vary sped=1,2", "is not a setting"),
        ("--vary workers", "has no values"),
        ("--vary seed=1,2", "cannot be varied"),
        ("--vary kv-tokens=1M,lots", "--kv-tokens: "),
        ("--vary workers=1,2 --workers 3", "give it once"),
        ("--vary speed=1,2 --find-max", "keep one of the two"),
        ("--vary stub=on,off", "a dry run is no setup"),
        ("--vary no-stream=on,off", "is for a live run"),
        ("--speeds 1,2 --precision 1%", "add --find-max"),
        ("--workers " + ",".join(map(str, range(2, 1003))), "over 1,000 combinations"),
    ],
)
def test_axes_that_cannot_work_are_refused_and_leave_no_folder(replay, like, flags, reason):
    result = sweep(replay, steady(4), *like, *SLO, *flags.split())
    assert result.code == 2 and reason in result.err and not result.folder.exists()


def test_a_plan_that_would_fill_the_disk_is_refused(replay, like):
    # At 5 KiB a row, these would take 4.7 TiB.
    workers = ",".join(map(str, range(1, 1001)))
    load = ("--isl", 8, "--osl", 1, "--rate", 1, "--max-rows", "1M", "--workers", workers)
    refused = replay("sweep", *like, *load, "--out", "plan")
    assert refused.code == 2 and "the folders of 1,000 points would take" in refused.err


@pytest.mark.parametrize(("flag", "load"), [("--speed=0.25", 0.25), ("--copies=3", 3)])
def test_a_plan_names_its_load_as_a_multiple_of_the_traces(replay, like, flag, load):
    result = sweep(replay, steady(2), *like, *SLO, flag, "--workers", "1,2")
    assert f"At {load}x the trace's load" in result.err
    assert {entry["load"] for entry in result.json["deployments"]} == {load}


def test_a_plan_approves_no_load_that_a_sweep_would_not(replay, like):
    flags = (*like, "--workers", "1,2", "--slo", "ttft:p99=1h")
    turns = sweep(replay, CASES / "untimed-turns.jsonl", *flags, "--vary", "speed=1,16")
    assert {e["finding"] for e in turns.json["deployments"] if e["load"] == 16} == {"not_delivered"}
    few = sweep(replay, rows(10), *flags)  # Rows that all come at once cannot be lengthened.
    assert {entry["finding"] for entry in few.json["deployments"]} == {"too_short"}
    alone = sweep(replay, CASES / "untimed-turns.jsonl", *flags, "--speed", 16)
    assert {entry["finding"] for entry in alone.json["deployments"]} == {"not_delivered"}
    for result in (turns, few, alone):
        assert result.code == 1 and result.json["fewest_workers"] is None
        assert "NOT MEASURED" in result.err


def test_a_simulated_sweep_at_a_rate_goes_round_a_trace_that_is_too_short(replay, like):
    flags = (*like, *SLO, "--rate", 1, "--speeds", "1,2", "--max-rows", 10)
    result = sweep(replay, steady(1, 10), *flags)
    assert result.code == 0 and result.json["points"][1]["request_count"]["avg"] >= 50


def test_a_plan_is_resumed_in_any_order_of_flags_and_never_replaced(replay, like):
    plan = ("sweep", replay.trace(steady(15)), *like, "--out", "plan", "--json")
    first = replay(*plan, *SLO, "--slo", "e2e:p50=1h", "--timeout", "1m", "--workers", "1,2")
    more = replay(*plan, "--workers", "3,1", "--timeout", 60, "--slo", "e2e:p50=1h", *SLO)
    assert "Resuming, with 2 points done" in more.err and more.err.count("Simulating") == 1
    assert more.json["deployments"][:2] == first.json["deployments"]

    other = replay(*plan, *SLO, "--slo", "e2e:p50=1h", "--timeout", "2m", "--workers", "1,2")
    assert other.code == 2 and "the timeout was 60 s, and is now 120 s" in other.err
    assert json.loads((replay.folder / "plan/data.json").read_text()) == more.json
    assert len(replay(*plan, "--workers", "1,2", "--overwrite").json["deployments"]) == 2


def test_setups_are_ranked_by_capacity_and_a_resume_searches_anew(replay, like):
    plan = ("sweep", replay.trace(steady(4)), *like, *SLO, "--find-max", "--out", "plan", "--json")
    axis = ("--vary", "scale-isl=1,0.5")
    short = replay(*plan, *axis, "--max-points", 1).json
    assert [entry["max_load"] for entry in short["deployments"]] == [1, 1]
    whole, half = replay(*plan, *axis).json["deployments"]
    assert 2.3 < whole["max_load"] < half["max_load"]
    assert "highest capacity is scale-isl=0.5" in replay("report", "plan").out


def test_a_resume_does_not_take_one_hidden_value_for_another(replay, mock):
    server = mock()
    flags = ("sweep", replay.trace(rows(1)), "--url", server.url, *LIVE, "--out", "sweep")
    for values in ("X-Route: a", "X-Route: a,X-Route: b", "X-Route: a,X-Route: c"):
        replay(*flags, "--header", "X-Team: t", "--vary", f"header={values}")
    assert [request["headers"]["X-Route"] for request in server.requests] == ["a", "b", "c"]


def test_an_interrupted_job_is_not_resumed_with_another_seed(replay, mock):
    server, folder = hangs_at(mock, 2), replay.folder / "job"
    job = ("profile", "--url", server.url, "--request-count", 1, "--num-profile-runs", 2)
    running = replay.start(*job, "--out", folder, "--seed", 1, folder=folder)
    wait_until(lambda: len(server.requests) == 2)
    running.process.send_signal(signal.SIGINT)
    running.finish()
    server.released = True
    assert "Resuming" not in replay(*job, "--out", folder, "--seed", 2).err
    assert len(server.requests) == 4 and list(folder.glob("earlier-*/series.json"))


def test_repeats_may_share_the_stubs_log(replay):
    result = replay.run(rows(1), "--stub", *INSTANT, *LIVE, "--repeats", 2, "--log", "log.jsonl")
    assert result.code == 0 and result.out.startswith("2 OF 2 RUNS VALID")


@pytest.mark.parametrize("damage", [{"setups": []}, {"setups": [{"labels": []}]}])
def test_a_damaged_list_of_points_is_refused(replay, like, damage):
    plan = sweep(replay, steady(4), *like, "--workers", "1,2")
    (plan.folder / "sweep.json").write_text(json.dumps(plan.file("sweep.json") | damage))
    refused = replay("report", plan.folder)
    assert refused.code == 2 and "sweep.json: " in refused.err


def test_an_interrupted_plan_is_printed_kept_and_resumed(replay, like):
    # The last load has so many rows that it is still running when the signal comes.
    folder = replay.folder / "plan"
    plan = ("sweep", replay.trace(steady(4, 200)), *like, *SLO, "--workers", "1,2", "--json")
    flags = ("--scale-by", "copies", "--out", folder)
    running = replay.start(*plan, *flags, "--speeds", "1,2000", folder=folder)
    index = folder / "sweep.json"
    wait_until(lambda: index.exists() and json.loads(index.read_text())["points"])
    running.process.send_signal(signal.SIGINT)
    stopped = running.finish()
    assert stopped.code == 130 and stopped.json["interrupted"] and "SO FAR" in stopped.err
    assert outcomes(stopped)[1, "1"] == "met"
    assert replay("report", folder, "--json").json == stopped.json
    resumed = replay(*plan, *flags, "--speeds", 1)
    assert "Resuming" in resumed.err and not resumed.json["interrupted"]
    assert outcomes(resumed) == {(1, "1"): "met", (1, "2"): "met"}


def hangs_at(mock, number):
    """A server that never answers its request of this number, and serves all others."""

    def serve(request):
        if len(server.requests) == number:
            wait_until(lambda: server.released)
        else:
            request.serve()

    server = mock(serve)
    server.released = False
    return server


def test_a_search_that_was_killed_claims_no_capacity(replay, mock):
    # 1x passes and 2x fails, and the search dies in its third point.
    def serve(request):
        if len(server.probes) == 1:
            request.serve()
        elif len(server.probes) == 2:
            request.reply(500, b"full")
        else:
            running.process.kill()

    server, folder = mock(serve), replay.folder / "sweep"
    flags = ("--url", server.url, *LIVE, "--slo", "ttft:p99=1h", "--find-max", "--out", folder)
    # Conversations that begin together and then set their own pace have no backlog to judge, so
    # the speed of this machine cannot make a point too short.
    turn = {"input_length": 10, "output_length": 3, "delay": 0}
    trace = [one for i in (0, 1) for one in (row(i / 1000, session_id=i), turn | {"session_id": i})]
    running = replay.start("sweep", replay.trace(trace), *flags, folder=folder)
    running.process.wait()
    assert "AT LEAST 1x" in (folder / "report.md").read_text()
    reopened = replay("report", folder).out
    assert reopened.startswith("AT LEAST 1x") and "was interrupted" in reopened


@pytest.mark.parametrize(
    ("command", "runs"),
    [
        ("run --osl 1 --concurrency 1 --max-rows 1 --repeats 3", ["run-1", "run-2", "run-3"]),
        (
            "profile --osl 1 --request-count 1 --concurrency 1,2,3",
            ["concurrency_1", "concurrency_2", "concurrency_3"],
        ),
    ],
)
def test_a_series_is_interrupted_reopened_and_resumed(replay, mock, command, runs):
    server, folder = hangs_at(mock, 2), replay.folder / "series"
    words = (*command.split(), "--isl", 20, "--url", server.url, "--out", folder)
    running = replay.start(*words, folder=folder)
    wait_until(lambda: len(server.requests) == 2)
    running.process.send_signal(signal.SIGINT)
    running.finish()
    server.released = True
    assert "was interrupted" in replay("report", folder).out
    first = read_lines(folder / runs[0] / "profile_export.jsonl")

    resumed = replay(*words)
    assert "Resuming, with 1 run done" in resumed.err and len(server.requests) == 4
    assert read_lines(folder / runs[0] / "profile_export.jsonl") == first
    reopened = replay("report", folder, "--json")
    assert reopened.json == json.loads((folder / "data.json").read_text())
    assert "was interrupted" not in reopened.err


def test_a_released_series_reopens(replay):
    old = json.loads((RELEASED / "format-2-series/data.json").read_text())
    new = replay("report", RELEASED / "format-2-series", "--out", "rebuilt", "--json").json
    assert len(old["curve"]) > 1
    for was, now in zip(old["curve"], new["curve"], strict=True):  # Less the ramp and the drain.
        assert now["output_tokens_per_s"] == pytest.approx(was["output_tokens_per_s"], rel=0.1)
    assert [point["folder"] for point in new["points"]] == [p["folder"] for p in old["points"]]


def test_a_released_plan_reopens_and_is_not_replaced(replay, like):
    folder = shutil.copytree(RELEASED / "format-2-plan", replay.folder / "plan")
    old = json.loads((folder / "data.json").read_text())
    assert replay("report", folder, "--json").json == old
    shown = replay("report", folder, "--out", "copy")
    assert shown.code == 0 and f"take {old['fewest_workers']} worker" in shown.out
    assert json.loads((replay.folder / "copy/data.json").read_text()) == old
    again = replay("sweep", replay.trace(steady(4)), *like, "--workers", "1,2", "--out", folder)
    assert again.code == 2 and json.loads((folder / "data.json").read_text()) == old


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("simulate --engine sglang --admission chunk", "--admission is vLLM's"),
        ("simulate --load-back-rate 1M", "add --tier cpu="),
        ("simulate --tier cpu=1M --prefix-caching off", "holds only cached prefixes"),
        ("simulate --schedule-seed 1", "nothing in this schedule is random"),
        ("run --stub --warmup-concurrency 2", "needs a warm-up"),
        ("run --stub --no-metrics --metrics-interval 2", "contradicts --no-metrics"),
        ("run --stub --no-stream --no-include-usage", "is about streams"),
        ("run --stub --stall-at 1", "needs --stall-for"),
    ],
)
def test_a_setting_with_no_effect_is_refused(replay, like, command, reason):
    model = like if command.startswith("simulate") else INSTANT
    result = replay(*command.split(), replay.trace(rows(2)), *model)
    assert result.code == 2 and reason in result.err
