"""Builds a model's response in Anthropic's and OpenAI's formats, whole or as the events of a stream."""

import json
import uuid

INPUT_TOKENS, CACHED_TOKENS, WRITTEN_TOKENS, OUTPUT_TOKENS = 1000, 400, 100, 100


def chat(model, text, calls):
    tool_calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for call_id, name, arguments in calls
    ]
    message = {"role": "assistant", "content": text, "tool_calls": tool_calls or None}
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        },
    }


def messages(model, text, calls):
    uses = [{"type": "tool_use", "id": call_id, "name": name, "input": arguments} for call_id, name, arguments in calls]
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": uses or [{"type": "text", "text": text}],
        "stop_reason": "tool_use" if calls else "end_turn",
        # Anthropic's count of input leaves out what it read from the cache and wrote to it.
        "usage": {
            "input_tokens": INPUT_TOKENS - CACHED_TOKENS - WRITTEN_TOKENS,
            "cache_read_input_tokens": CACHED_TOKENS,
            "cache_creation_input_tokens": WRITTEN_TOKENS,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def responses(model, text, calls):
    output = [
        {"type": "custom_tool_call", "id": f"ctc_{call_id}", "call_id": call_id, "name": name, "input": arguments}
        if isinstance(arguments, str)
        else {
            "type": "function_call",
            "id": f"fc_{call_id}",
            "call_id": call_id,
            "name": name,
            "arguments": json.dumps(arguments),
        }
        for call_id, name, arguments in calls
    ]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "id": f"resp_{uuid.uuid4().hex}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "error": None,
        "model": model,
        "output": output or [{"type": "message", "id": "msg_1", "role": "assistant", "content": content}],
        "usage": {
            "input_tokens": INPUT_TOKENS,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 40},
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def refused(body):
    """Returns the same response as if the model provider's safety system had ended it."""
    if "choices" in body:
        return body | {"choices": [body["choices"][0] | {"finish_reason": "content_filter"}]}
    if "output" in body:
        return body | {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}
    details = {"type": "refusal", "category": "cyber", "explanation": None}
    return body | {"stop_reason": "refusal", "stop_details": details}


def chat_events(body):
    (choice,), chunk = body["choices"], body | {"object": "chat.completion.chunk", "usage": None}
    calls = [call | {"index": n} for n, call in enumerate(choice["message"]["tool_calls"] or ())]
    yield chunk | {"choices": [{"index": 0, "delta": choice["message"] | {"tool_calls": calls or None}}]}
    # Some servers repeat the running total in each chunk.
    so_far = body.get("usage") and body["usage"] | {"completion_tokens": OUTPUT_TOKENS // 2}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": so_far}
    yield chunk | {"choices": [], "usage": body.get("usage")}
    yield "[DONE]"


def messages_events(body):
    start = body | {"content": [], "stop_reason": None, "stop_details": None}
    start["usage"] = body["usage"] | {"output_tokens": 1}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(body["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {name: body[name] for name in ("stop_reason", "stop_details") if name in body}
    yield {"type": "message_delta", "delta": ending, "usage": body["usage"]}
    yield {"type": "message_stop"}


def responses_events(body):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def encoded(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


FORMATS = {
    "messages": (messages, messages_events),
    "completions": (chat, chat_events),
    "responses": (responses, responses_events),
}
