import copy
import json

import pytest

from steptrace_analysis.messages import normalise_messages

ARGS = {"id": "A-1"}
CALL = {"name": "find", "id": "c1", "arguments": ARGS}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "订单在哪？"}
ASKS = {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]}
TOLD = {"role": "tool", "tool_call_id": "c1", "content": '{"late":true}'}
RESULT = {"late": True}

CHAT_CALL = {
    "id": "c1",
    "type": "function",
    "function": {"name": "find", "arguments": json.dumps(ARGS)},
}
CHAT_ASKS = {"role": "assistant", "content": "Looking.", "tool_calls": [CHAT_CALL], "refusal": None}
ITEMS = [
    {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Looking."}],
    },
    {
        "type": "function_call",
        "id": "fc_1",
        "call_id": "c1",
        "name": "find",
        "arguments": json.dumps(ARGS),
    },
]
BLOCKS = [
    {"type": "text", "text": "Looking."},
    {"type": "tool_use", "id": "c1", "name": "find", "input": ARGS},
]
LANGCHAIN_ASKS = {
    "lc": 1,
    "type": "constructor",
    "id": ["langchain", "AIMessage"],
    "kwargs": {"content": BLOCKS, "tool_calls": [{"name": "find", "args": ARGS, "id": "c1"}]},
}
GEMINI_ASKS = {
    "role": "model",
    "parts": [{"text": "Looking."}, {"functionCall": {"id": "c1", "name": "find", "args": ARGS}}],
}
BEDROCK_ASKS = {
    "role": "assistant",
    "content": [
        {"text": "Looking."},
        {"toolUse": {"toolUseId": "c1", "name": "find", "input": ARGS}},
    ],
}

REQUESTS = {
    "chat": {"model": "m", "messages": [SYSTEM | {"role": "developer"}, USER, CHAT_ASKS, TOLD]},
    "responses": {
        "instructions": "Be brief.",
        "input": [
            USER,
            *ITEMS,
            {"type": "function_call_output", "call_id": "c1", "output": TOLD["content"]},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            USER,
            {"role": "assistant", "content": BLOCKS},
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c1",
                        "content": [{"type": "text", "text": TOLD["content"]}],
                    }
                ],
            },
        ],
    },
    "genai": json.dumps(
        [
            SYSTEM,
            USER,
            {
                "role": "assistant",
                "parts": [{"type": "text", "content": "Looking."}, {"type": "tool_call", **CALL}],
            },
            {
                "role": "tool",
                "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}],
            },
        ]
    ),
    "langchain": {
        "messages": [
            [
                ["system", "Be brief."],
                {"type": "human", "data": {"content": USER["content"]}},
                LANGCHAIN_ASKS,
                {"type": "tool", "content": TOLD["content"], "tool_call_id": "c1", "id": "x"},
            ]
        ]
    },
    "vercel": [
        SYSTEM,
        USER,
        {
            "role": "assistant",
            "content": [
                "Looking.",
                {"type": "tool-call", "toolCallId": "c1", "toolName": "find", "input": ARGS},
            ],
        },
        {
            "role": "tool",
            "content": [
                {
                    "type": "tool-result",
                    "toolCallId": "c1",
                    "output": {"type": "json", "value": RESULT},
                }
            ],
        },
    ],
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            USER,
            GEMINI_ASKS,
            {"role": "user", "parts": [{"functionResponse": {"id": "c1", "response": RESULT}}]},
        ],
    },
    "bedrock": {
        "system": [{"text": "Be brief."}],
        "messages": [
            USER,
            BEDROCK_ASKS,
            {
                "role": "user",
                "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": RESULT}]}}],
            },
        ],
    },
}
RESPONSES = {
    "chat": {"choices": [{"index": 0, "message": CHAT_ASKS}]},
    "responses": {"instructions": "Be brief.", "output": ITEMS},
    "anthropic": {"type": "message", "role": "assistant", "content": BLOCKS, "usage": {}},
    "langchain": {"generations": [[{"text": "", "message": LANGCHAIN_ASKS}]]},
    "gemini": {"candidates": [{"content": GEMINI_ASKS}]},
    "bedrock": {"output": {"message": BEDROCK_ASKS}},
}


def read(value):
    before = copy.deepcopy(value)
    messages = normalise_messages(value)
    assert value == before
    assert normalise_messages(messages) == messages
    return messages


@pytest.mark.parametrize("shape", REQUESTS)
def test_one_conversation_in_every_shape(shape):
    assert read(REQUESTS[shape]) == [SYSTEM, USER, ASKS, TOLD]


@pytest.mark.parametrize("shape", RESPONSES)
def test_one_answer_in_every_envelope(shape):
    assert read(RESPONSES[shape]) == [ASKS]


def test_each_result_is_a_message_of_its_own():
    blocks = [
        {"type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": True},
        {"type": "tool_result", "tool_use_id": "b", "content": ""},
        {"type": "text", "text": "Go on."},
    ]
    assert read({"role": "user", "content": blocks}) == [
        {"role": "tool", "tool_call_id": "a", "content": "no", "is_error": True},
        {"role": "tool", "tool_call_id": "b", "content": ""},
        {"role": "user", "content": "Go on."},
    ]


def test_signed_reasoning_and_images_are_kept():
    parts = [
        {"type": "thinking", "thinking": "Hmm.", "signature": "s"},
        {"type": "image", "url": "u"},
    ]
    assert read({"role": "assistant", "content": parts}) == [
        {"role": "assistant", "reasoning": "Hmm.", "other_parts": parts}
    ]


def test_arguments_that_are_not_json_stay_text_and_equal_calls_stay_two():
    call = {"function": {"name": "find", "arguments": '{"id": '}}
    [message] = read({"role": "assistant", "tool_calls": [call, call]})
    assert message["tool_calls"] == [{"name": "find", "arguments": '{"id": '}] * 2


@pytest.mark.parametrize(
    "value",
    [
        None,
        "Hello",
        3,
        [],
        {},
        [1],
        [USER, 1],
        {"messages": "x"},
        {"role": "user", "email": "a"},
        {"output": "x"},
    ],
)
def test_what_is_not_messages(value):
    assert normalise_messages(value) is None


def test_blocks_keep_their_order_and_a_providers_tool_is_no_call():
    search = {"type": "tool_call", "id": "srvtoolu_1", "name": "web_search", "arguments": {}}
    found = {"type": "tool_call_response", "id": "srvtoolu_1", "response": []}
    parts = [BLOCKS[0], search, found, {"type": "text", "text": "Found."}, BLOCKS[1]]
    [message] = read({"role": "assistant", "parts": parts})
    assert (message["tool_calls"], message["other_parts"]) == ([CALL], [search, found])
    kinds = [entry["type"] for entry in message["layout"]]
    assert kinds == ["text", "other", "other", "text", "call"]


def test_a_refusal_is_text_that_is_marked():
    [message] = read({"role": "assistant", "content": None, "refusal": "No."})
    assert (message["content"], message["layout"]) == ("No.", [{"type": "refusal", "text": "No."}])
