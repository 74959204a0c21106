"""`replay sweep --like` with GPUs and their price."""

import shlex

import pytest
from harness import INSTANT, row
from models import into_folder, model_file

# A prompt takes 90 ms, so 25 a second need three workers or three prefill workers.
STEP_TIME = {"floor_ms": 10, "token_us": 100}
TTFT = ("--slo", "ttft:p90=300")
ONE_ROUTER = ("--router", "round-robin")


@pytest.fixture
def like(replay):
    return "--like", model_file(replay, STEP_TIME, batch_tokens=1000)


def sweep(replay, *args, output=2):
    trace = [row(40 * i, 900, output) for i in range(300)]
    return into_folder(replay, "sweep", trace, *args, "--json")


def layouts(result):
    return [one["settings"]["workers"] for one in result.json["deployments"]]


def test_the_cheapest_is_found_with_its_cost_and_the_run_that_confirms_it(replay, like):
    result = sweep(replay, *like, *TTFT, "--gpus-per-worker", 2, "--gpu-price", 3.6)
    best = result.json["answers"][0]["fewest"]
    assert result.code == 0 and "SIMULATED: 6 GPUS" in result.err
    assert (best["workers"], best["prefill_workers"], best["gpus"]) == (3, 0, 6)
    # Six GPUs cost 0.6 cents a second, for 50 tokens of output and 22,550 in all.
    assert best["cost_per_million_output_tokens"] == pytest.approx(120, rel=0.02)
    assert best["cost_per_million_tokens"] == pytest.approx(0.266, rel=0.02)
    assert result.json["disaggregation"]["pays"] is False and "does not pay" in result.err
    assert len({one["router"] for one in result.json["deployments"]}) == 4
    assert "against cost" in (result.folder / "report.html").read_text()
    assert replay("report", result.folder, "--json").json == result.json

    assert best["real_command"] in result.err
    url = replay.stub(*INSTANT).url
    words = shlex.split(best["real_command"].replace("$URL", url))[1:]
    real = replay(*words, "--max-rows", 5, "--max-lateness", "1h", "--json").json
    assert real["output_token_throughput_per_gpu"] and real["source"] == "stub"


def test_pools_pay_where_a_prefill_must_not_stall_a_reply(replay, like):
    """A reply lasts 400 ms, so without pools it takes ten workers to keep the next prompt away."""
    objectives = (*TTFT, "--slo", "stall:p90=30", *ONE_ROUTER, "--gpus-per-worker", 1)
    fast = sweep(replay, *like, *objectives, "--transfer-rate", "1M", output=41)
    best = fast.json["answers"][0]["fewest"]
    assert (best["prefill_workers"], best["decode_workers"]) == (3, 1)
    assert fast.json["disaggregation"]["pays"] and len(layouts(fast)) < 25
    assert "Disaggregation pays for this traffic: separate pools meet" in fast.err

    # The traffic has 22,500 tokens a second to move.
    slow = sweep(replay, *like, *objectives, "--transfer-rate", "15k", output=41)
    assert slow.json["disaggregation"]["pays"] is False and slow.json["fewest_workers"] == 13
    assumed = sweep(replay, *like, *objectives, "--workers", "4,5", output=41)
    assert "if the link is fast" in assumed.json["disaggregation"]["reason"]


def test_the_search_finds_what_trying_every_combination_does(replay, like):
    lists = ("--workers", "2,3,4", "--prefill-workers", "1,2,3,4", "--decode-workers", "1,2")
    flags = (*like, *TTFT, "--slo", "stall:p90=30", *lists, "--vary", "transfer-rate=15k,1M")
    every = sweep(replay, *flags, output=41)
    some = sweep(replay, *flags, *ONE_ROUTER, "--gpu-price", 1, output=41)
    assert len(layouts(every)) == 3 + 2 * 8 > len(layouts(some))
    for result in (every, some):
        best = result.json["answers"][0]["fewest"]["settings"]
        assert best == {"workers": "3p1d", "transfer-rate": "1M"}
    assert "taken to have one GPU" in some.err


def test_models_of_different_sizes_are_ranked_by_their_gpus_at_each_load(replay):
    small, large = (
        model_file(replay, STEP_TIME | {"token_us": us}, batch_tokens=1000, gpus_per_worker=gpus)
        for us, gpus in ((100, 1), (25, 4))
    )
    flags = ("--vary", f"like={large},{small}", *TTFT, *ONE_ROUTER, "--gpu-price", 1)
    answers = sweep(replay, *flags, "--speeds", "1,2", "--scale-by", "speed").json["answers"]
    assert [(one["fewest"]["gpus"], one["fewest"]["workers"]) for one in answers] == [
        (3, 3),
        (5, 5),
    ]


def test_a_search_resumes_without_a_run_and_gives_up_where_no_size_helps(replay, like):
    trace = replay.trace([row(200 * i, 900, 2) for i in range(60)])
    flags = (trace, *like, "--gpus-per-worker", 1, "--json")
    first, again = (replay("sweep", *flags, *TTFT, "-o", "sweep") for _ in range(2))
    assert again.json == first.json and "Simulating" not in again.err
    hopeless = replay("sweep", *flags, "--slo", "ttft:p90=50", *ONE_ROUTER)
    assert hopeless.code == 1 and hopeless.json["disaggregation"]["pays"] is None
    assert len(layouts(hopeless)) < 8


@pytest.mark.parametrize(
    "flags, message",
    [
        (("--gpu-price", 0), "--gpu-price: "),
        (("--gpus-per-worker", 0), "at least one GPU"),
        (("--gpu-price", 2, "--gpus", 4), "give --gpus-per-worker"),
        (("--gpu-price", 2, "--stub"), "ranks simulated deployments"),
        (("--gpu-price", 2, "--prefill-workers", "1,2"), "give both"),
        (("--prefill-workers", "1,2"), "give both"),
        (("--prefill-workers", "1,2", "--decode-workers", "0,1"), "--decode-workers: "),
        (("--workers", "1,2", "--transfer-rate", "1M"), "there are none"),
    ],
)
def test_what_cannot_be_searched_is_refused(replay, like, flags, message):
    result = sweep(replay, *like, *TTFT, *flags)
    assert result.code == 2 and message in result.err and not result.folder.exists()
