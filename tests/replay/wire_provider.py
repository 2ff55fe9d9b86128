"""A provider on loopback whose answers are written out as the real ones are on the wire.

The first user message names the script, as ``CLIENT SCRIPT``. Nothing here is steptrace's code.
"""

import base64
import itertools
import json
import re
import struct
import threading
import time
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_S = 1.0
FAILING = ("timeout", "long", "length", "filter")
URL = "https://example.com/late"
VECTOR = [0.5, -0.25, 0.125]
TOO_LONG = {
    "message": "This model's maximum context length is 128000 tokens.",
    "type": "invalid_request_error",
    "param": "messages",
    "code": "context_length_exceeded",
}
PROMPT_TOO_LONG = {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"}


def text(said, **more):
    return {"type": "text", "text": said, **more}


def said(words, kind="output_text"):
    part = {"text": words, "annotations": []} if kind == "output_text" else {"refusal": words}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    return item | {"content": [{"type": kind, **part}]}


LOOK = {"name": "look", "arguments": '{"order":"A-1"}'}
CHAT = {
    "plain": [({"content": "Late."}, "stop")],
    "length": [({"content": "It is la"}, "length")],
    "filter": [({"content": "It"}, "content_filter")],
    "empty": [({"content": None}, "content_filter")],
    "refusal": [({"content": None, "refusal": "I cannot help."}, "stop")],
    "tool": [
        ({"tool_calls": [{"id": "call_1", "type": "function", "function": LOOK}]}, "tool_calls"),
        ({"content": "Late."}, "stop"),
    ],
}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "status": "completed", **LOOK}
THOUGHT = {"type": "reasoning", "id": "rs_1", "encrypted_content": "gAAA"} | {
    "summary": [{"type": "summary_text", "text": words} for words in ("First.", "Second.")]
}
SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"} | {
    "action": {"type": "search", "query": "A-1"}
}
CODE = {"type": "code_interpreter_call", "id": "ci_1", "status": "completed", "code": "2+3"} | {
    "container_id": "cntr_1",
    "outputs": [{"type": "logs", "logs": "5"}],
}
RESPONSES = {
    "plain": [([said("Late.")], None)],
    "length": [([said("It is la")], "max_output_tokens")],
    "filter": [([said("It")], "content_filter")],
    "refusal": [([said("I cannot help.", "refusal")], None)],
    "tool": [([CALL], None), ([CALL | {"call_id": "call_2"}], None), ([said("Late.")], None)],
    "thinking": [([THOUGHT, CALL], None), ([said("Late.")], None)],
    "search": [([SEARCH, CALL], None), ([CODE, said("Late.")], None)],
    "blocks": [([said("One."), said("Two.") | {"id": "msg_2"}], None)],
}
USE = {"type": "tool_use", "id": "toolu_1", "name": "look", "input": {"order": "A-1"}}
THINKING = {"type": "thinking", "thinking": "Hmm.", "signature": "EqQB"}
SERVER_USE = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search"} | {
    "input": {"query": "A-1"}
}
PAGE = {"type": "web_search_result", "url": URL, "title": "Late", "encrypted_content": "Eq"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [PAGE]}
CITED = {"type": "web_search_result_location", "url": URL, "title": "Late"} | {
    "cited_text": "late",
    "encrypted_index": "Eo",
}
MESSAGES = {
    "plain": [([text("Late.")], "end_turn")],
    "length": [([text("It is la")], "max_tokens")],
    "refusal": [([text("I cannot")], "refusal")],
    "empty": [([], "refusal")],
    "sequence": [([text("Late")], "stop_sequence")],
    "tool": [([USE], "tool_use"), ([text("Late.")], "end_turn")],
    "blocks": [
        ([text("One."), USE, text("Two.")], "tool_use"),
        ([text("A"), text("B")], "end_turn"),
    ],
    "thinking": [([THINKING, text("Looking."), USE], "tool_use"), ([text("Late.")], "end_turn")],
    "search": [
        ([text("Searching."), SERVER_USE, FOUND, text("Found."), USE], "tool_use"),
        ([text("Late.")], "end_turn"),
    ],
    "cited": [([SERVER_USE, FOUND, text("It is "), text("late.", citations=[CITED])], "end_turn")],
    "pause": [
        ([text("Searching."), SERVER_USE], "pause_turn"),
        ([FOUND, text("Late.")], "end_turn"),
    ],
}


def chat(request, step, name):
    message, reason = step
    head = {"id": f"chatcmpl-{name}", "created": 1, "model": request["model"]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    message = {"role": "assistant", "content": None, "refusal": None} | message
    if not request.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    if "tool_calls" in message:
        message["tool_calls"] = [call | {"index": 0} for call in message["tool_calls"]]
    head["object"] = "chat.completion.chunk"
    return [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
        head | {"choices": [], "usage": usage},
    ]


def responses(request, step, name):
    output, reason = step
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {"id": f"resp_{name}", "object": "response", "created_at": 1, "output": output}
    whole |= {"model": request["model"], "parallel_tool_calls": True, "tool_choice": "auto"}
    whole |= {"status": "incomplete" if reason else "completed", "usage": usage}
    whole |= {
        "incomplete_details": reason and {"reason": reason},
        "tools": request.get("tools", []),
    }
    whole |= {key: request.get(key) for key in ("instructions", "previous_response_id")}
    if not request.get("stream"):
        return whole
    events = [("created", {"response": whole | {"status": "in_progress", "output": []}})]
    for index, item in enumerate(output):
        at = {"output_index": index, "item_id": item["id"]}
        blank = {key: type(item[key])() for key in item.keys() & {"content", "arguments"}}
        events.append(("output_item.added", {"output_index": index, "item": item | blank}))
        for part in item.get("content", ()):
            field, at = "text" if "text" in part else "refusal", at | {"content_index": 0}
            events.append(("content_part.added", at | {"part": part | {field: ""}}))
            events.append((f"{part['type']}.delta", at | {"delta": part[field], "logprobs": []}))
        if "arguments" in item:
            events.append(("function_call_arguments.delta", at | {"delta": item["arguments"]}))
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append((whole["status"], {"response": whole}))
    return [{"type": f"response.{k}", "sequence_number": n, **e} for n, (k, e) in enumerate(events)]


def messages(request, step, name):
    content, reason = step
    ending = {"stop_reason": reason, "stop_sequence": "END" if reason == "stop_sequence" else None}
    head = {"id": f"msg_{name}", "type": "message", "role": "assistant"}
    head |= {"model": "claude-sonnet-4-6", "usage": {"input_tokens": 10, "output_tokens": 5}}
    if not request.get("stream"):
        return head | {"content": content} | ending
    events = [{"type": "message_start", "message": head | {"content": [], "stop_reason": None}}]
    for index, block in enumerate(content):
        fields = [key for key in ("text", "thinking", "signature") if key in block]
        deltas = [{"type": f"{key}_delta", key: block[key]} for key in fields]
        blank = dict.fromkeys(fields, "")
        deltas += [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())]
        blank |= {"citations": []} if "citations" in block else {}
        if "input" in block:
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
            blank = {"input": {}}
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | blank}
        )
        events += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}})
    return [*events, {"type": "message_stop"}]


def aws_frame(event):
    headers = b""
    for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event")):
        headers += bytes([len(name)]) + name + b"\x07" + struct.pack(">H", len(value)) + value
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"])).decode()
        request, path = json.loads(raw), self.path.partition("?")[0]
        self.server.paths.append(path)
        if path.endswith("/embeddings"):
            packed = base64.b64encode(struct.pack("<3f", *VECTOR)).decode()
            vector = packed if request.get("encoding_format") == "base64" else VECTOR
            data = [{"object": "embedding", "index": 0, "embedding": vector}]
            usage = {"prompt_tokens": 2, "total_tokens": 2}
            return self.send({"object": "list", "data": data, "model": "embed", "usage": usage})
        if path.endswith(("/count_tokens", "/input_tokens")):
            return self.send({"input_tokens": 42})
        if path.endswith("/count-tokens"):
            return self.send({"inputTokens": 42})
        if path == "/token":
            return self.send({"access_token": "t"})
        if path.endswith("/conversations"):
            return self.send({"id": "conv_1", "object": "conversation", "created_at": 1})
        return self.play(raw, request, path)

    def play(self, raw, request, path):
        if named := re.search(r"\b(\w+) (\w+)!", raw):
            self.server.order = named
        order, route = self.server.order, path.rpartition("/")[2]
        write, scripts = {"completions": (chat, CHAT), "responses": (responses, RESPONSES)}.get(
            route, (messages, MESSAGES)
        )
        turn = self.server.turns[order[0]] = self.server.turns.get(order[0], -1) + 1
        # The span of a failed call in the Agents SDK has no input, so another call comes first.
        first = order[1] == "agents_responses" and order[2] in FAILING
        if first and turn == 0:
            return self.send(responses(request, ([CALL], None), next(self.server.numbers)))
        if order[2] == "timeout":
            return time.sleep(TIMEOUT_S + 0.2)
        if order[2] == "dropped":
            return None
        if order[2] == "long":
            anthropic = {"type": "error", "error": PROMPT_TOO_LONG}
            return self.send(anthropic if write is messages else {"error": TOO_LONG}, 400)
        if order[2] == "flaky" and turn == 0:
            return None
        if order[2] == "busy" and turn == 0:
            return self.send({"error": {"message": "Slow down.", "code": "rate_limit"}}, 429)
        script = scripts["plain" if order[2] in ("flaky", "busy") else order[2]]
        framed = route == "invoke-with-response-stream"
        request["stream"] = request.get("stream") or framed
        answer = write(request, script[turn % len(script)], next(self.server.numbers))
        if framed:
            return self.send(
                b"".join(map(aws_frame, answer)), 200, "application/vnd.amazon.eventstream"
            )
        if not request["stream"]:
            return self.send(answer)
        lines = [
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {json.dumps(event)}\n\n"
            for event in answer
        ]
        ending = "data: [DONE]\n\n" * (write is chat)
        return self.send(("".join(lines) + ending).encode(), 200, "text/event-stream")

    def send(self, body, status=200, kind="application/json"):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def wire_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.turns, server.numbers = [], {}, itertools.count()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
