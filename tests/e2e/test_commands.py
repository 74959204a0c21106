"""Usage, validate, pin and synth: all that needs no server."""

import gzip
import hashlib
import re
import subprocess

import pytest
from harness import row, rows, uninstrumented

SHIPPED = "synthetic-enterprise-1h"


def entries_in(help_text):
    """The first name of each option and argument."""
    return re.findall(r"(?m)^  (-[\w-]+|[A-Z]+)", help_text)


def test_the_help_of_every_command_is_short_and_counts_what_help_all_adds(replay):
    for command in replay.commands():
        short, whole = replay(command, "--help"), replay(command, "--help-all")
        assert short.code == whole.code == 0
        assert f"Examples:\n  replay {command}" in short.out
        few, every = entries_in(short.out), entries_in(whole.out)
        assert len(few) <= 15 and every[: len(few)] == few and len(every) == len(set(every))
        if short.out != whole.out:
            more = f"`replay {command} --help-all` shows {len(every) - len(few)} more options."
            assert len(few) >= 8 and more in short.out and "--help-all" not in whole.out
    assert replay("--version").out.startswith("replay 0.")


def test_the_help_of_run_leaves_rare_options_to_help_all(replay):
    few, every = (entries_in(replay("run", flag).out) for flag in ("--help", "--help-all"))
    assert "--slo" in few and "--shard" not in few
    assert "--shard" in every and len(every) > 140


@pytest.mark.parametrize(
    "args, message",
    [
        ([], "name a command"),
        (["valdate"], "did you mean validate?"),
        (["run"], "TRACE is missing"),
        (["run", SHIPPED], "either --url"),
        (["run", SHIPPED, "--stub", "--url", "127.0.0.1:1"], "either --url"),
        (["run", SHIPPED, "--stub", "--duraton", "3"], "did you mean --duration?"),
        (["run", SHIPPED, "--ulr", "3"], "did you mean --url?"),
        (["run", SHIPPED, "--max_row", "3"], "did you mean --max-rows?"),
        (["run", "--ui", "3"], "--ui is not an option of `replay run`; see its --help-all"),
        (["run", SHIPPED, "--min-osl", "3"], "`replay run`; see its --help-all"),
        (["validate", SHIPPED, "--seed", "3"], "`replay validate`; see its --help-all"),
        (["run", SHIPPED, "--stub", "--duration", "0"], "--duration: '0' is too short"),
        (["run", SHIPPED, "--stub", "--duration"], "--duration"),
        (["run", SHIPPED, "--out", "--stub"], "--out: its DIR is missing"),
        (["run", SHIPPED, "--stub", "--speed", "nan"], "--speed: 'nan'"),
        (["run", SHIPPED, "--stub", "--concurrency", "0"], "--concurrency: '0'"),
        (["run", SHIPPED, "--stub", "--header", "A: b\r\nC: d"], "line break"),
        (["run", SHIPPED, "--stub", "--extra", "top_p=1"], "--extra: the value is not valid JSON"),
        (["run", SHIPPED, "--url", "127.0.0.1:1", "--ttft", "5"], "option of the stub"),
        (["run", SHIPPED, "--stub", "--sha256", "0" * 64, "--force"], "expects " + "0" * 64),
        (["validate", "nothing"], f"(pinned: {SHIPPED}"),
        (["validate", "a", "b"], "argument too many"),
        (["report", "."], "not a run folder"),
        (["synth", "other"], "use enterprise"),
    ],
)
def test_bad_usage_exits_2_and_leaves_nothing(replay, args, message):
    result = replay(*args)
    assert (result.code, result.out) == (2, "") and message in result.err, result
    assert not list(replay.folder.iterdir())


def test_validate_describes_a_trace(replay):
    trace = replay.trace([row(0, 128, 5, hash_ids=[1, 2], kind="a"), row(2000, 72, 7, kind="b")])
    found = replay("validate", trace, "--json").json
    assert found["sha256"] == hashlib.sha256(trace.read_bytes()).hexdigest()
    expected = {"valid": True, "rows": 2, "block_size": 64, "duration_s": 2, "errors": []}
    assert found.items() >= (expected | {"input_tokens": 200, "output_tokens": 12}).items()
    assert found["kinds"]["a"] == {"rows": 1, "input_tokens": 128}
    text = replay("validate", trace).out
    assert "2 rows over 2 s: 1.00 req/s" in text and "not pinned" in text
    assert "(verified)" in replay("validate", SHIPPED).out


def test_validate_lists_faults_and_run_refuses_them(replay):
    trace = replay.trace([row(), row(input_length=-1), {"input_length": 4}])
    result = replay("validate", trace, "--json")
    assert (result.code, result.json["rows"]) == (1, None)
    faults = [(error["line"], error["field"]) for error in result.json["errors"]]
    assert faults == [(2, "input_length"), (3, "timestamp")]
    refused = replay.run(trace, "--stub", "--force")
    assert refused.code == 2 and f"{trace}:2: input_length" in refused.err


def test_validate_raises_the_preflights_objections(replay):
    late = replay("validate", SHIPPED, "--duration", "3900")
    assert late.code == 1 and "92.3%" in late.out and "use --duration 3600" in late.out
    assert replay("validate", SHIPPED, "--duration", "3600").code == 0
    assert "--duration 1800" in replay("validate", SHIPPED, "--duration", "1h", "--speed", "2").out
    small = replay("validate", SHIPPED, "--max-context", "8192")
    assert small.code == 1 and "alone is over --max-error-rate" in small.out
    tight = replay("validate", SHIPPED, "--max-context", "32k")
    assert tight.code == 0 and "context limit of 32,000" in tight.err


def test_compressed_and_piped_traces_are_the_same(replay):
    plain = replay.trace(rows(20_000, every=3))
    content = plain.read_bytes()
    packed = {
        "gz": gzip.compress(content[:1001]) + gzip.compress(content[1001:]),
        "zst": subprocess.run(["zstd"], input=content, capture_output=True, check=True).stdout,
    }
    assert replay("validate", "-", "--json", text=plain.read_text()).json["rows"] == 20_000
    for suffix, packed_bytes in packed.items():
        path = replay.new_path(f".{suffix}")
        path.write_bytes(packed_bytes)
        found = replay("validate", path, "--json").json
        assert (found["rows"], found["input_tokens"]) == (20_000, 200_000)
        assert found["sha256"] == hashlib.sha256(packed_bytes).hexdigest()
        path.write_bytes(packed_bytes[:-5])
        assert replay("validate", path).code == 1


@pytest.mark.parametrize("program, checksum_at", [("gzip", -8), ("zstd", -4), ("pzstd", -4)])
def test_damaged_compressed_data_is_never_a_shorter_trace(replay, program, checksum_at):
    def validate(packed):
        path = replay.new_path(".packed")
        path.write_bytes(packed)
        return replay("validate", path)

    # Each part ends with a whole row, so only the decompressor can tell that something is missing.
    content = replay.trace(rows(10_000, every=3)).read_bytes()
    part = subprocess.run([program, "-c"], input=content, capture_output=True, check=True).stdout
    whole = validate(part + part)
    assert whole.code == 0 and "20,000" in whole.out, whole
    wrong_checksum = bytearray(part)
    wrong_checksum[checksum_at] ^= 1
    cut = [part[:length] for length in (1, 5, 10, len(part) // 2, checksum_at, -1)]
    for second in (*cut, wrong_checksum, b"!" + part[1:]):
        result = validate(part + second)
        assert result.code == 1 and "copy or download the file again" in result.out, result


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_of_wide_encodings_only_utf16_with_a_mark_is_read(replay, encoding, mark):
    table = "Timestamp,Request tokens,Response tokens\n" + "1,10,5\n" * 30_000
    for text in (replay.trace(rows(30_000, every=3)).read_text(), table):
        path = replay.new_path(".txt")
        path.write_bytes((mark + text).encode(encoding))
        if mark and "16" in encoding:
            assert replay("validate", path, "--json").json["input_tokens"] == 300_000
        else:
            result = replay("validate", path)
            assert result.code == 1 and "save it as UTF-8" in result.out, result


def test_a_generated_trace_is_pinned_and_then_guarded(replay):
    assert replay("synth", "enterprise", "--duration", "20", "-o", "t.jsonl").code == 0
    assert replay("pin", "t.jsonl", "--name", "mine").code == 0
    assert replay("validate", "mine", "--json").json["verified"]
    with (replay.folder / "t.jsonl").open("a") as trace:
        trace.write("\n")
    for name in ("mine", "t.jsonl"):
        result = replay.run(name, "--stub")
        assert result.code == 2 and "lock.yaml:1 expects" in result.err


@uninstrumented
@pytest.mark.parametrize(
    "source, message",
    [
        ("echo -n '{\"a\": \"'; yes | tr -d '\\n'", "limit of 64 MiB"),
        ('yes \'{"timestamp":0,"input_length":9,"hash_ids":[1,2,3,4,5,6,7,8,9]}\'', "memory holds"),
    ],
)
def test_an_endless_trace_is_refused_under_a_memory_cap(replay, source, message):
    result = replay("validate", "-", shell=f"ulimit -v 1000000; exec < <({source})")
    assert result.code == 1 and message in result.out, result
