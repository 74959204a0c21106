"""Model files, and simulations with them."""

STEP_TIME = {"floor_ms": 10, "token_us": 50, "context_ns": 60, "attention_ns": 2, "delay_ms": 4}
POOLS = ("--prefill-workers", 1, "--decode-workers", 1)


def model_file(replay, step_time=STEP_TIME, **deployment):
    settings = {"kv_tokens": 200_000, "page_size": 16, "batch_tokens": 2048} | deployment
    path = replay.new_path(".yaml")
    path.write_text(
        "".join(f"{key}: {value}\n" for key, value in settings.items())
        + "step_time:\n"
        + "".join(f"  {key}: {value}\n" for key, value in step_time.items())
    )
    return path


def into_folder(replay, command, trace, *args):
    folder = replay.new_path()
    running = replay.start(command, replay.trace(trace), "--out", folder, *args, folder=folder)
    return running.finish()


def simulate(replay, trace, *args):
    return into_folder(replay, "simulate", trace, *args)


def enterprise(replay, duration="60", *args):
    """About 3.5 requests a second, of five kinds, with shared prefixes."""
    path = replay.new_path(".jsonl")
    assert replay("synth", "enterprise", "--duration", duration, "-o", path, *args).code == 0
    return path


def caveats(result):
    return "\n".join(result.summary["simulation"]["outside_calibration"])
