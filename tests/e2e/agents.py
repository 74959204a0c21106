"""Invented agents, which speak each API and may have a habit that defeats the prefix cache."""

import json
import random
import signal
from http.client import HTTPConnection

from logs import text

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
CLOCK = "Current time: "


def start_recording(replay, upstream, *args, **options):
    """A proxy of its own, with its `url`."""
    folder = replay.new_path()
    flags = ("--upstream", upstream, "--out", folder, *args)
    running = replay.start("record", *flags, folder=folder, **options)
    running.url = running.process.stdout.readline().strip()
    assert running.url, running.finish()
    return running


def stop(running):
    running.process.send_signal(signal.SIGINT)
    return running.finish()


def connect(url):
    return HTTPConnection(url.removeprefix("http://"), timeout=60)


def post(url, path, body, headers=None):
    """The status and the body of the response."""
    connection = connect(url)
    content = body if isinstance(body, bytes) else json.dumps(body)
    connection.request(
        "POST", path, content, {"Content-Type": "application/json", **(headers or {})}
    )
    response = connection.getresponse()
    try:
        return response.status, response.read()
    finally:
        connection.close()


def tool(name):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    return {"name": name, "description": text(name, 60), "parameters": schema}


def step(api, call_id, result):
    """A tool call and its result, as the API has them in a history."""
    arguments = {"path": call_id}
    function = {"name": "read", "arguments": json.dumps(arguments)}
    if api == "messages":
        use = {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [answer]}]
    if api == "responses":
        answer = {"type": "function_call_output", "call_id": call_id, "output": result}
        return [{"type": "function_call", "call_id": call_id} | function, answer]
    call = {"id": call_id, "type": "function", "function": function}
    answer = {"role": "tool", "tool_call_id": call_id, "content": result}
    return [{"role": "assistant", "content": None, "tool_calls": [call]}, answer]


def body_of(api, messages, system="Be brief.", tools=(), limit=4, **more):
    body = {"model": "stub", "stream": True} | more
    if api == "messages":
        listed = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in tools
        ]
        return body | {"max_tokens": limit, "system": system, "tools": listed, "messages": messages}
    if api == "responses":
        listed = [{"type": "function"} | t for t in tools]
        return body | {
            "max_output_tokens": limit,
            "instructions": system,
            "tools": listed,
            "input": messages,
        }
    if body["stream"]:
        body["stream_options"] = {"include_usage": True}
    listed = [{"type": "function", "function": t} for t in tools]
    messages = [{"role": "system", "content": system}, *messages]
    return body | {"max_tokens": limit, "tools": listed, "messages": messages}


def turns_of(api, seed, habit=None, turns=6):
    """The bodies of one conversation, each with the reason for a miss that was planted in it."""
    rng = random.Random(seed)
    tools = [tool(name) for name in ("read", "write", "list", "search")]
    task = {"role": "user", "content": text(f"{seed} task", rng.randint(40, 120))}
    steps, model, clock = [], "stub", 100_000
    for turn in range(turns):
        planted = None
        if habit == "system_changed":
            clock, planted = rng.randrange(10**5, 10**6), habit
        elif turn >= 3:
            planted = habit
            if habit == "tools_reordered":
                tools = tools[:1] + rng.choice([tools[2:] + tools[1:2], tools[:0:-1]])
            elif habit == "tools_changed":
                tools = [*tools, tool(f"extra{seed}_{turn}")]
            elif habit == "history_rewritten":
                steps[turn - 3] = (steps[turn - 3][0], "[pruned]")
            elif habit == "history_shortened":
                steps = steps[1:]
            elif habit == "model_changed":
                model = f"model-{seed}-{turn}"
        messages = [task, *(message for done in steps for message in step(api, *done))]
        system = f"{CLOCK}{clock}\n{text('system', 500)}"
        yield body_of(api, messages, system, tools, model=model), planted
        steps.append((f"c{seed}_{turn}", text(f"{seed} {turn}", rng.randint(80, 300))))


def traffic(api, habit=None, seed=0, conversations=5):
    """Conversations that take turns at random, as (conversation, body, planted reason)."""
    rng = random.Random(seed)
    left = {k: list(turns_of(api, 100 * seed + k, habit)) for k in range(conversations)}
    is_first = True
    while left:
        number = rng.choice(list(left))
        body, planted = left[number].pop(0)
        yield number, body, None if is_first else planted
        is_first = False
        if not left[number]:
            del left[number]


def chat_with_real_replies(url, seed, turns=5, limit=120, repeated_turn=None):
    """Short questions and long answers, which go back as the server made them."""
    messages = []
    for turn in range(turns):
        messages.append({"role": "user", "content": text(f"{seed} {turn}", 40)})
        body = {"model": "stub", "messages": messages, "max_tokens": limit, "ignore_eos": True}
        if turn == repeated_turn:
            post(url, PATHS["chat"], body)
        reply = json.loads(post(url, PATHS["chat"], body)[1])["choices"][0]["message"]
        messages.append({"role": "assistant", "content": reply["content"]})
