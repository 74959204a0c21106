"""The bytes of a token from a model's config.json, and the size that `analyze` recommends."""

import json

import pytest
from harness import row

QWEN3_8B = {
    "num_hidden_layers": 36,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "torch_dtype": "bfloat16",
}
# 20 prefixes of 640 tokens, each used again once all the others have been.
TRACE = [row(i, 640, hash_ids=[10 * (i % 20) + k for k in range(10)]) for i in range(100)]


def analyze(replay, config, *flags):
    path = replay.new_path(".json")
    path.write_bytes(config if isinstance(config, bytes) else json.dumps(config, indent=2).encode())
    return replay("analyze", replay.trace(TRACE), "--model-config", path, *flags)


@pytest.mark.parametrize(
    "config, flags, per_token",
    [
        (QWEN3_8B, (), 147_456),
        (QWEN3_8B, ("--kv-dtype", "fp8_e4m3"), 73_728),
        (json.dumps(QWEN3_8B).encode("utf-16"), (), 147_456),
        ({"text_config": QWEN3_8B | {"head_dim": None}, "hidden_size": 1}, (), 147_456),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768, "torch_dtype": "float32"}, (), 36_864),
        ({"num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64}, (), 70_272),
        (QWEN3_8B | {"layer_types": ["sliding_attention", "full_attention"] * 18}, (), 73_728),
        (QWEN3_8B | {"full_attention_interval": 4}, (), 36_864),
    ],
)
def test_the_bytes_of_a_token(replay, config, flags, per_token):
    result = analyze(replay, config, *flags, "--json")
    assert result.json["kv_bytes_per_token"] == per_token and f"{per_token:,} bytes" in result.err


@pytest.mark.parametrize(
    "config, flags, message",
    [
        ({"vocab_size": 5}, (), ".json: num_hidden_layers: missing"),
        (QWEN3_8B | {"head_dim": -1}, (), ".json: head_dim: -1 is not a whole number"),
        (QWEN3_8B | {"torch_dtype": "int3"}, (), ".json: torch_dtype: 'int3'"),
        (b"{", (), "or use --kv-bytes-per-token"),
        (QWEN3_8B, ("--kv-bytes-per-token", 5), "leave one out"),
    ],
)
def test_a_config_that_does_not_tell_is_refused(replay, config, flags, message):
    result = analyze(replay, config, *flags)
    assert result.code == 2 and message in result.err, result


def test_the_recommended_size_reaches_its_hit_rate_and_is_marked_beside_the_tiers(replay):
    best = analyze(replay, QWEN3_8B, "--json").json["recommended"]
    assert (best["capacity_tokens"], best["hit_rate"]) == (13_000, 0.8)
    tried = analyze(replay, QWEN3_8B, "--tier", f"gpu={best['capacity_tokens']}", "--json").json
    assert tried["hit_rate"] == best["hit_rate"]

    tiers = ("--tier", "gpu=1GB", "--tier", "cpu=2GB")
    text = " ".join(analyze(replay, QWEN3_8B, *tiers, "--html", "page.html").out.split())
    assert "The recommended size is 13k tokens (1.92 GB)" in text and "(3.00 GB) and serve" in text
    page = (replay.folder / "page.html").read_text()
    assert all(f">{mark}<" in page for mark in ("gpu 1 GB", "+ cpu 2 GB", "recommended 1.92 GB"))


def test_a_trace_with_no_reuse_gets_no_size(replay):
    assert replay("analyze", replay.trace([row(), row(1)]), "--json").json["recommended"] is None


def test_the_config_may_be_piped_and_serves_a_run_too(replay):
    trace, config = replay.trace(TRACE), json.dumps(QWEN3_8B)
    flags = ("--model-config", "/dev/stdin", "--tier", "gpu=1GB", "--json")
    assert replay("analyze", trace, *flags, text=config).json["tiers"][0]["capacity_tokens"] == 6781
    run = replay("run", trace, "--stub", *flags, text=config).json
    assert run["input_config"]["tiers"] == [{"name": "gpu", "capacity_tokens": 6781}]
