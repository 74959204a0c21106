"""`replay calibrate` on a CSV of a curve."""

import pytest

POOL = ("--kv-tokens", "1M")
HEADING = "input_tokens,output_tokens,concurrency,ttft_ms,tpot_ms\n"
# One at a time: 5 ms and 0.1 ms a token to the first token, and then 10 ms a token.
ROWS = "500,20,1,55,10\n1000,20,1,105,10\n4000,20,1,405,10\n"


def calibrate(replay, text, *flags):
    path = replay.new_path(".csv")
    path.write_bytes(text.encode())
    return replay("calibrate", path, *flags, "--json")


def test_the_constants_of_a_curve_follow_by_hand(replay):
    result = calibrate(replay, HEADING + ROWS, *POOL, "-o", "m.yaml")
    found = result.json
    assert result.err.startswith("GOOD FIT  On the curve's 3 rows") and found["error"] < 0.02
    assert found["step_time"]["floor_ms"] == pytest.approx(10, rel=0.02)
    assert found["step_time"]["token_us"] == pytest.approx(100, rel=0.05)
    assert "batch_ms" in [entry["constant"] for entry in found["unidentified"]]
    load = ("--isl", 2000, "--osl", 20, "--max-rows", 3, "--closed-loop", "--concurrency", 1)
    summary = replay("simulate", *load, "--like", "m.yaml", "--json").json
    assert summary["time_to_first_token"]["avg"] == pytest.approx(205, rel=0.03)


def test_a_spreadsheets_copy_gives_the_same_model(replay):
    saved = (
        "\ufeffMy curve\r\nInput Tokens;Output Tokens;Concurrency;TTFT (ms);Mean TPOT (ms);Note\r\n"
        "500;20;1;55,0;10;\r\n1.000;20;1;105;10,00;warm\r\n4.000;20;1;405;10;\r\n;;;;;\r\n"
    )
    clean, other = (calibrate(replay, text, *POOL) for text in (HEADING + ROWS, saved))
    assert other.json["step_time"] == clean.json["step_time"] and "not used: Note" in other.err


def test_rows_have_their_own_settings_and_pools_give_the_link(replay):
    heading = (
        "input_tokens,output_tokens,rate,requests,ttft_ms,tpot_ms,prefill_workers,decode_workers\n"
    )
    # A transfer takes 20 ms and 0.05 ms a token, and vLLM then makes one more step.
    rows = [
        f"{tokens},20,0.01,20,{5 + tokens / 10 + pools * (30 + tokens / 20)},10,{pools},{pools}\n"
        for pools in (0, 1)
        for tokens in (500, 1000, 4000)
    ]
    found = calibrate(replay, heading + "".join(rows), *POOL).json
    assert found["deployment"]["workers"] == 1
    assert found["deployment"]["transfer_rate"] == pytest.approx(20_000, rel=0.1)
    assert found["step_time"]["transfer_ms"] == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(
    "text, flags, message",
    [
        (HEADING + ROWS, (), "give --kv-tokens"),
        (HEADING + ROWS, ("--kv-tokens", 2000), ".csv:4: --kv-tokens: "),
        (HEADING, POOL, "no row below its heading"),
        ("", POOL, "neither a run's folder nor a CSV"),
        (HEADING.replace(",tpot_ms", "") + "1,2,3,4\n", POOL, "the column tpot_ms is missing"),
        (HEADING + "500,20,1,55\n", POOL, ".csv:2: "),
        (HEADING + "500,20,1,,10\n", POOL, ".csv:2: ttft_ms: missing"),
        (HEADING + "500,20,1,0.055,0.01\n", POOL, "give milliseconds"),
        (HEADING + "500,20,,55,10\n", POOL, "either this or a rate"),
        (HEADING + ROWS + "500,20,1,55,20\n", POOL, ".csv:5: tpot_ms: line 2 has the same load"),
        (HEADING + "500,100000,1000,55,10\n", POOL, "leave out the heaviest rows"),
        (HEADING + "500,20,1,55,10\n" * 201, POOL, ".csv:202: a curve may have 200 rows"),
        ("batch_tokens," + HEADING + "0,500,20,1,55,10\n", POOL, ".csv:2: batch_tokens: "),
        ("kv_tokens," + HEADING + "1M,500,20,1,55,10\n", POOL, "--kv-tokens gives it too"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named(replay, text, flags, message):
    result = calibrate(replay, text, *flags)
    assert result.code == 2 and message in result.err
