"""What a run records of the deployment that it tested, and what `compare` makes of that."""

import json

import pytest
from harness import INSTANT, row, rows
from mock_server import MODELS
from models import model_file, simulate

SGLANG = {
    "model_path": "Qwen/Qwen3-8B",
    "version": "0.5.22",
    "max_total_num_tokens": 450_000,
    "chunked_prefill_size": 8192,
    "tokenizer_mode": "auto",
    "enable_mixed_chunk": False,
    "context_length": None,
    "random_seed": 12345,
    "port": 30000,
    "api_key": "hunter1",
    "admin_api_key": "hunter2",
    "ssl_keyfile_password": 33334444,
    "hf_token": "hunter3",
    "served_model_name": "copy-of-hunter2",
    "download_dir": "s3://me:hunter4@bucket",
    "hicache_storage_backend_extra_config": '{"secret": "hunter5"}',
    "watchdog_name": "hunter6",
    "internal_states": [{"api_key": "hunter1"}],
}


def answering(routes):
    def get(request):
        known = {"/v1/models": MODELS} | routes
        request.reply(200, known[request.path]) if request.path in known else request.reply(404, {})

    return get


@pytest.mark.parametrize("route", ["/server_info", "/get_server_info"])
def test_sglangs_settings_are_recorded_without_its_secrets(replay, mock, route):
    server = mock(get=answering({route: SGLANG}))
    run = replay.run(rows(3), "--url", server.url, "--api-key", "hunter6")
    assert run.summary["engine"] == {
        "name": "SGLang",
        "version": "0.5.22",
        "settings": {
            "model_path": "Qwen/Qwen3-8B",
            "max_total_num_tokens": "450000",
            "kv_tokens": "450000",
            "chunked_prefill_size": "8192",
            "tokenizer_mode": "auto",
            "enable_mixed_chunk": "false",
        },
    }
    written = run.out + run.err + "".join(file.read_text() for file in run.folder.iterdir())
    assert "hunter" not in written and "33334444" not in written
    assert "Served by SGLang 0.5.22" in (run.folder / "report.md").read_text()


@pytest.mark.parametrize(
    "routes, name, version",
    [
        (
            {
                "/version": {"version": "0.10.2"},
                "/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]},
            },
            "vLLM",
            "0.10.2",
        ),
        ({"/props": {"build_info": "b9222", "total_slots": 4}}, "llama.cpp", "b9222"),
        ({"/server_info": b"<html>", "/version": {"version": 7}}, None, None),
        ({"/server_info": SGLANG | {"more": "x" * 3_000_000}}, None, None),
    ],
    ids=["vllm", "llama.cpp", "unknown", "too long"],
)
def test_an_engine_is_named_only_if_it_shows_itself(replay, mock, routes, name, version):
    run = replay.run(rows(2), "--url", mock(get=answering(routes)).url)
    assert run.code == 0
    assert (run.summary["engine"]["name"], run.summary["engine"]["version"]) == (name, version)


def test_a_server_that_hangs_on_the_question_is_still_measured(replay, mock):
    def get(request):
        request.hang() if request.path == "/server_info" else answering({})(request)

    assert replay.run(rows(2), "--url", mock(get=get).url).code == 0


def test_workers_that_differ_show_each_value_and_a_router_is_looked_behind(replay, mock):
    infos = [SGLANG, SGLANG | {"chunked_prefill_size": 2048}]
    first, second = (mock(get=answering({"/server_info": info})).url for info in infos)
    router = mock(get=answering({})).url
    for flags in (
        ("--url", first, "--url", second),
        ("--url", router, "--metrics", first, "--metrics", second),
    ):
        engine = replay.run(rows(2), *flags).summary["engine"]
        assert (engine["name"], engine["settings"]["chunked_prefill_size"]) == (
            "SGLang",
            "8192 | 2048",
        )


def test_a_label_names_the_run_in_reports_and_comparisons(replay):
    label = "<b>fp8</b> | 2×H100"
    first = replay.run(rows(12), "--stub", *INSTANT, "--label", label)
    second = replay.run(rows(12), "--stub", *INSTANT)
    assert (first.summary["label"], second.summary["label"]) == (label, None)
    assert "<h1>&lt;b&gt;fp8&lt;/b&gt; | 2×H100</h1>" in (first.folder / "report.html").read_text()
    found = replay("compare", first.folder, second.folder, "--json").json
    assert (found["a"], found["b"]) == (label, second.folder.name)
    assert "shorten it to 120" in replay.run(rows(1), "--stub", "--label", "x" * 121).err

    flags = ("--stub", *INSTANT, "--label", "same", "--repeats", 2, "--json")
    repeats = replay.run(rows(3), *flags).json
    assert [run["label"] for run in repeats["runs"]] == ["run-1", "run-2"]


def test_the_comparison_of_two_pools_names_their_sizes_and_what_followed(replay, data):
    folders = [data / "engines/vllm-cpu" / name for name in ("kv4096", "kv1024")]
    text = " ".join(replay("compare", *folders).out.split())
    assert text.startswith("TRADE-OFF B is better in ITL")
    assert "the KV pool (65,536 tokens in A, 16,384 tokens in B). In B, for" in text
    assert "the likely cause is KV pressure" in text
    found = replay("compare", *folders, "--json").json
    differing = {s["name"]: (s["a"], s["b"]) for s in found["settings"] if s["differs"]}
    assert differing["kv_tokens"] == ("65536", "16384") and len(differing) == 3
    effects = {effect["metric"]: (effect["a"], effect["b"]) for effect in found["effects"]}
    assert effects["preemptions"] == (0, 69) and "goodput" not in effects
    assert effects["queue_time_ms"][1] > 50 * effects["queue_time_ms"][0]
    assert (found["finding"], found["trade_off"]) == ("regression", True)


def test_more_users_trade_latency_for_throughput_and_slower_steps_trade_nothing(replay):
    trace = [row(0, 500, 50 + i % 40) for i in range(200)]
    model = model_file(replay)

    def closed_loop(users, like=model):
        flags = ("--closed-loop", "--concurrency", users, "--slo", "tpot=1s")
        return simulate(replay, trace, "--like", like, *flags).folder

    few = closed_loop(4)
    more = replay("compare", few, closed_loop(32)).out
    assert more.startswith("SIMULATED: TRADE-OFF  B is better in throughput")
    assert "Goodput, requests/s" in more
    slow = closed_loop(4, model_file(replay, {"floor_ms": 30, "token_us": 150}))
    found = replay("compare", few, slow, "--json").json
    assert (found["finding"], found["trade_off"]) == ("regression", False), json.dumps(found)
