"""Scraping, against the stub and against endpoints that misbehave."""

import pytest
from harness import INSTANT, free_port, row, rows, wait_until
from mock_server import MODELS

ONE_AT_A_TIME = ("--concurrency", "1", "--speed", "1000")


def with_metrics(mock, text, route="/metrics", **options):
    """A server whose metrics at `route` are `text(requests served)`."""

    def get(request):
        server.keys.append((request.path, request.headers["Authorization"]))
        if request.path == route:
            request.reply(200, text(len(server.requests)).encode())
        else:
            request.reply(200, MODELS if request.path.endswith("/models") else [])

    server = mock(get=get, **options)
    server.keys = []
    return server


def atom(server, gpu, cpu):
    """Counters that rise by 1,000 prompt tokens with each request to `server`."""
    rises = {"full": 1000, "cached": gpu, "offload": cpu}

    def text(_):
        served = len(server.requests)
        return "".join(
            f"atom:prefix_cache_{k}_tokens_total {n * served}\n" for k, n in rises.items()
        )

    return text


@pytest.mark.parametrize("names", ["vllm", "sglang"])
def test_the_stubs_counters_equal_the_analysis(replay, names):
    assert replay("synth", "enterprise", "--duration", "60", "-o", "t.jsonl").code == 0
    tiers = ("--tier", "gpu=10k", "--tier", "cpu=30k")
    gpu, cpu = replay("analyze", "t.jsonl", *tiers, "--json").json["tiers"]
    flags = ("--stub", *INSTANT, "--page-size", "64", "--metrics-names", names)
    result = replay.run("t.jsonl", *flags, *tiers, *ONE_AT_A_TIME)
    cache, server = result.summary["cache"], result.summary["server"]
    expected = {"gpu": gpu["hit_rate"], "cpu": cpu["hit_rate"], "disk": 0, "external": 0}
    assert cache["server"] == expected | {"overall": cache["reported"]} and cpu["hit_rate"] > 0
    assert server["output_tokens"] == result.summary["total_osl"]["avg"]
    assert server["evicted_tokens"] == (gpu["evicted_tokens"] if names == "sglang" else None)

    exported = result.file("server_metrics_export.json")["metrics"][f"{names}:prompt_tokens"]
    assert exported["series"][0]["stats"]["total"] == result.summary["total_isl"]["avg"]
    assert "} 0\n" in (result.folder / "server_metrics_0_first.prom").read_text()
    assert replay("report", result.folder, "--json").json == result.summary
    again = replay.run(rows(1), "--stub", "--no-metrics", "--out", result.folder, "--overwrite")
    assert again.code == 0 and not list(result.folder.glob("server_metrics*"))


def test_the_stubs_queue_shows_in_its_metrics(replay):
    flags = ("--ttft", "100", "--max-running", "1", "--metrics-interval", "20ms")
    server = replay.run(rows(10), "--stub", *flags).summary["server"]
    assert server["running"]["max"] == 1 and server["waiting"]["max"] >= 1
    assert server["queue_time_ms"]["avg"] > 0 and server["windows"]


def test_roles_come_from_flags_or_variables_and_the_key_stays_home(replay, mock):
    server = with_metrics(mock, lambda _: "up 1\n")
    prefill, decode = (with_metrics(mock, atom(server, *hits)) for hits in ((600, 100), (0, 0)))
    hosts = [worker.url.removeprefix("http://") for worker in (prefill, decode)]
    env = {
        "OPENAI_API_KEY": "k",
        "SRT_PREFILL_ENDPOINTS": hosts[0],
        "SRT_DECODE_ENDPOINTS": hosts[1],
    }
    env["AIPERF_SERVER_METRICS_URLS"] = f"{prefill.url}/metrics,{server.url}/metrics"
    by_variables = replay.start_run(rows(1), "--url", server.url, env=env)
    flags = ("--metrics", f"prefill={prefill.url}", "--metrics", f"decode={decode.url}/metrics")
    by_flags = replay.start_run(rows(1), "--url", server.url, *flags, "--api-key", "k")
    for result in (by_variables.finish(), by_flags.finish()):
        hits = result.summary["cache"]["server"]
        assert (hits["gpu"], hits["cpu"], hits["overall"]) == (0.6, 0.1, 0.7)
    assert ("/metrics", "Bearer k") in server.keys
    assert {key for _, key in prefill.keys + decode.keys} == {None}


def test_a_dry_run_leaves_the_real_deployment_alone(replay, mock):
    real = mock()
    assert replay.run(rows(1), "--stub", env={"SRT_AGG_ENDPOINTS": real.url}).code == 0
    assert not real.gets


def test_bad_endpoints_are_gaps_and_warnings(replay, mock):
    urls = [
        f"127.0.0.1:{free_port()}",
        mock(get=lambda request: request.hang()).url,
        mock(get=lambda request: request.reply(200, b"<html>\n")).url,
    ]
    result = replay.run(rows(3), "--stub", *(f"--metrics={url}" for url in urls))
    assert (result.code, result.rows) == (0, {"succeeded": 3})
    for cause in ("cannot connect", "did not answer", "not Prometheus text"):
        assert cause in result.warnings
    assert set(result.summary["cache"]["server"].values()) == {None}


def test_the_default_endpoint_is_found_or_left_alone(replay, mock):
    def text(served):
        counters = {"prompt": 20 * served, "prompt_cached": served}
        return "".join(f"trtllm_{name}_tokens_total {n}\n" for name, n in counters.items())

    server = with_metrics(mock, text, route="/prometheus/metrics")
    result = replay.run(rows(2), "--url", server.url)
    assert result.summary["cache"]["server"]["overall"] == 0.05
    assert server.gets.count("/metrics") == 1
    named = replay.run(rows(2), "--url", server.url, "--metrics", server.url + "/metrics")
    assert named.summary["cache"]["server"]["overall"] == 0.05 and "metrics:" not in named.warnings

    none = replay.run(rows(1), "--url", mock().url)
    assert "no metrics at" in none.err and "metrics:" not in none.warnings
    assert none.summary["cache"]["server_reason"] == "no metrics were scraped"


def test_one_servers_metrics_are_not_taken_for_all(replay, mock):
    result = replay.run(rows(4), "--url", replay.stub("--model", "m").url, "--url", mock().url)
    assert result.summary["cache"]["server"]["overall"] is None and "metrics:" in result.warnings


def test_a_secret_in_a_label_is_hidden_and_names_are_spared(replay, mock):
    server = with_metrics(mock, lambda n: f'vllm:prompt_tokens_total{{key="sk-12"}} {n}\n')
    flags = ("--api-key", "sk-12", "--header", "X-Test: prompt_tokens")
    result = replay.run(rows(2), "--url", server.url, *flags)
    assert result.summary["server"]["prompt_tokens"] == 2
    assert not any("sk-12" in file.read_text() for file in result.folder.iterdir())


def test_a_redirect_is_followed_within_the_origin_only(replay, mock):
    def redirecting(location):
        def get(request):
            if request.path == "/metrics/":
                return request.reply(200, b"vllm:up 1\n")
            request.send_response(307)
            request.send_header("Location", location)
            request.send_header("Content-Length", "0")
            return request.end_headers()

        return replay.run(rows(1), "--stub", "--metrics", mock(get=get).url)

    other = mock()
    for location in ("/metrics/", "metrics/"):
        assert redirecting(location).summary["server"]["engine"] == "vLLM"
    assert "307" in redirecting(other.url + "/metrics/").warnings and not other.gets


def test_a_required_metric_is_checked_after_the_probe(replay, mock):
    server = with_metrics(mock, lambda _: "sglang:late_total 0\n" if server.probes else "up 1\n")
    flags = ("--url", server.url, "--require-metric", "sglang:late")
    refused = replay.run(rows(1), *flags, "--no-probe")
    assert refused.code == 2 and "required 'sglang:late'" in refused.err and not server.requests
    assert replay.run(rows(1), *flags).code == 0
    env = {"AIPERF_REQUIRED_SERVER_METRIC_PREFIX": "vllm:"}
    assert replay.run(rows(1), "--url", server.url, env=env).code == 2


def test_offload_is_declared_by_flag_or_variable(replay, mock):
    def text(served):
        return f"vllm:prefix_cache_queries_total {10 * served}\nvllm:prefix_cache_hits_total 0\n"

    def cpu(*flags, **env):
        result = replay.run(rows(1), "--url", with_metrics(mock, text).url, *flags, env=env)
        return result.summary["cache"]["server"]["cpu"]

    assert cpu() is None and cpu(KV_OFFLOADING="dram") is None
    assert cpu("--kv-offload", "off") == cpu(KV_OFFLOADING="none") == 0


def test_replies_with_no_count_had_no_hit_if_the_counters_say_so(replay, mock):
    def result_with(hits):
        text = "vllm:prefix_cache_queries_total {}\nvllm:prefix_cache_hits_total {}\n"
        server = with_metrics(mock, lambda served: text.format(18 * served, hits * served))
        return replay.run(rows(2), "--url", server.url)

    assert result_with(0).summary["cache"]["reported"] == 0
    assert "not reported (vLLM: --enable-prompt-tokens-details" in result_with(9).out


def test_a_count_of_hits_that_takes_in_the_fresh_probe_is_doubted(replay):
    result = replay.run(rows(2, input_length=100), "--stub", "--claim-cached")
    assert result.summary["cache"]["reported"] is None
    assert "is in doubt" in result.warnings and "--seed" not in result.warnings


def test_the_first_and_last_scrapes_wait_for_counters_that_come_late(replay, mock):
    """What it serves is two scrapes old, so no clock decides this."""
    published = [0, 0]

    def text(served):
        published.append(served)
        count = published[-3]
        return f"vllm:prompt_tokens_total {18 * count}\nvllm:generation_tokens_total {3 * count}\n"

    flags = ("--url", with_metrics(mock, text).url, "--metrics-interval", "1h")
    result = replay.run(rows(20), *flags, "--warmup-requests", 30)
    server = result.summary["server"]
    assert (server["prompt_tokens"], server["output_tokens"]) == (360, 60)


def test_a_gauge_that_is_stuck_does_not_hold_up_a_sweep(replay, mock):
    text = "trtllm_num_requests_running 1\ntrtllm_generation_tokens_total {}\n"
    server = with_metrics(mock, lambda served: text.format(3 * served))
    result = replay("sweep", replay.trace(rows(2, every=1)), "--url", server.url, "--speeds", 1)
    assert "taken to be idle" in result.err and len(server.requests) == 2


def test_gpu_telemetry(replay, mock):
    exporter = with_metrics(mock, lambda _: 'DCGM_FI_DEV_POWER_USAGE{gpu="0",UUID="a"} 250\n')
    flags = ("--ttft", "500", "--metrics-interval", "20ms", "--gpu-telemetry", exporter.url)
    result = replay.run(rows(2), "--stub", *flags)
    server = result.summary["server"]
    assert server["gpus"][0]["power_w"] == {"avg": pytest.approx(250), "max": 250}
    tokens_a_second = result.summary["output_token_throughput"]["avg"]
    assert server["output_tokens_per_joule"] == pytest.approx(tokens_a_second / 250)
    assert server["engine"] == "vLLM" and "output tokens a joule" in result.out


def test_a_killed_runs_scrapes_are_kept(replay):
    running = replay.start_run([row(0), row(3_600_000)], "--stub", "--metrics-interval", "20ms")
    wait_until(running.records)
    log = running.folder / "server_metrics.jsonl"
    scrapes = log.read_text().count("\n")
    wait_until(lambda: log.read_text().count("\n") > scrapes + 1)
    running.process.kill()
    assert replay("report", running.finish().folder, "--json").json["server"]["prompt_tokens"] == 10
