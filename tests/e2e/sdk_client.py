"""Has OpenAI's and Anthropic's SDKs call a tool and read text in each API, streamed and not.

Usage: sdk_client.py URL MODEL. It prints each reply's text or arguments, and its token counts.
"""

import json
import sys

import anthropic
import openai

URL, MODEL = sys.argv[1:]
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}}
TOOL = {"name": "note", "description": "Takes a note."}
ASK = [{"role": "user", "content": "Take a note about xyzzyplugh."}]
SETTINGS = {"api_key": "sk-xyzzyplugh", "max_retries": 0}
OPENAI = openai.OpenAI(base_url=URL + "/v1", **SETTINGS)
ANTHROPIC = anthropic.Anthropic(base_url=URL, **SETTINGS)
COMMON = {"model": MODEL, "extra_body": {"temperature": 0}}


def chat(stream, forced, history):
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    call = {"id": "c", "type": "function", "function": {"name": "note", "arguments": "{}"}}
    past = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    options = COMMON | {"messages": ASK + past * history, "tools": tools, "max_tokens": 8}
    options["tool_choice"] = "required" if forced else "auto"
    if stream:
        chunks = list(
            OPENAI.chat.completions.create(
                stream=True, stream_options={"include_usage": True}, **options
            )
        )
        parts, usage = (
            [chunk.choices[0].delta for chunk in chunks if chunk.choices],
            chunks[-1].usage,
        )
    else:
        reply = OPENAI.chat.completions.create(**options)
        parts, usage = [reply.choices[0].message], reply.usage
    said = "".join(
        p.tool_calls[0].function.arguments or "" if p.tool_calls else p.content or "" for p in parts
    )
    return said, usage.prompt_tokens, usage.completion_tokens


def responses(stream, forced, history):
    past = [
        {"type": "function_call", "call_id": "c", "name": "note", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "ok"},
    ]
    tools = [{"type": "function", "parameters": SCHEMA} | TOOL]
    options = COMMON | {"input": ASK + past * history, "tools": tools, "max_output_tokens": 8}
    options["tool_choice"] = "required" if forced else "auto"
    if stream:
        events = list(OPENAI.responses.create(stream=True, **options))
        said, reply = (
            "".join(e.delta for e in events if e.type.endswith(".delta")),
            events[-1].response,
        )
    else:
        reply = OPENAI.responses.create(**options)
        said = reply.output_text + "".join(
            i.arguments for i in reply.output if i.type == "function_call"
        )
    return said, reply.usage.input_tokens, reply.usage.output_tokens


def messages(stream, forced, history):
    past = [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "note", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]},
    ]
    options = COMMON | {"messages": ASK + past * history, "max_tokens": 8}
    options |= {
        "tools": [TOOL | {"input_schema": SCHEMA}],
        "tool_choice": {"type": "any" if forced else "auto"},
    }
    if stream:
        with ANTHROPIC.messages.stream(**options) as events:
            reply = events.get_final_message()
    else:
        reply = ANTHROPIC.messages.create(**options)
    said = "".join(json.dumps(b.input) if b.type == "tool_use" else b.text for b in reply.content)
    usage = reply.usage
    return said, usage.input_tokens + (usage.cache_read_input_tokens or 0), usage.output_tokens


print(
    json.dumps(
        [
            api(stream, forced, history)
            for api in (chat, responses, messages)
            for stream in (True, False)
            for forced, history in ((True, 0), (False, 1))
        ]
    )
)
