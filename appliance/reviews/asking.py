"""One call to the model, and what came of it."""

from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from appliance.codeindex.model_server import ModelError, ModelServer, TooSlow, Usage
from appliance.config.sections.model import Model
from appliance.model.text import one_line
from appliance.reviews.packing import tokens_in
from appliance.reviews.prompt import Question

TEMPERATURE = 0.2
LONGEST_TEXT = 2000
# For a server that does not hold the model to the schema.
MOST_REMARKS = 50


class Remark(Struct):
    path: str
    line: int
    severity: str
    message: str


class Answer(Struct):
    summary: str
    findings: list[Remark]


class Call(NamedTuple):
    """Tokens are spent even when the answer is of no use."""

    prompt_tokens: int
    completion_tokens: int
    answer: Answer | ModelError


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: Usage | None = None


_COMPLETION = msgspec.json.Decoder(_Completion)


async def ask(server: ModelServer, model: Model, question: Question) -> Call:
    """Raises `ModelError` where the model did no work."""
    try:
        completion = await _complete(server, model, question)
    except TooSlow as error:
        return Call(question.prompt_tokens(), 0, error)
    choice = completion.choices[0] if completion.choices else _Choice(_Message())
    usage = completion.usage or Usage()
    return Call(
        usage.prompt_tokens or question.prompt_tokens(),
        usage.completion_tokens or tokens_in(choice.message.content or ""),
        _answer_in(choice, question),
    )


async def _complete(server: ModelServer, model: Model, question: Question) -> _Completion:
    shape = {"name": "review", "strict": True, "schema": question.schema}
    request: dict[str, Any] = {
        "model": model.name,
        "messages": question.messages,
        "response_format": {"type": "json_schema", "json_schema": shape},
    }
    try:
        limits = {"max_tokens": question.reply_tokens, "temperature": TEMPERATURE}
        return await server.complete(model, request | limits, _COMPLETION)
    except ModelError as error:
        # OpenAI's reasoning models take neither of those, and name the one that they do take.
        if "max_completion_tokens" not in str(error):
            raise
    return await server.complete(
        model, request | {"max_completion_tokens": question.reply_tokens}, _COMPLETION
    )


def _answer_in(choice: _Choice, question: Question) -> Answer | ModelError:
    if choice.message.refusal or choice.finish_reason == "content_filter":
        said = one_line(choice.message.refusal or "its content filter stopped it")
        return ModelError("hopeless", f"the model refused: {said}")
    # Models that are not held to the schema put thoughts before the object, or a fence around it.
    content = (choice.message.content or "").strip()
    if not content.startswith("{"):
        content = content.split("</think>", 1)[-1]
    try:
        written = content[content.find("{") : content.rfind("}") + 1]
        answer = msgspec.json.decode(written, type=Answer, strict=False)
    except (ValueError, RecursionError) as error:
        problem = (
            f"it was cut off at {question.reply_tokens:,} tokens"
            if choice.finish_reason == "length"
            else error
        )
        failure = ModelError("failed", f"the model's reply is malformed: {problem}")
        failure.outcome.output = content[:LONGEST_TEXT] or None
        return failure
    return Answer(
        answer.summary.strip()[:LONGEST_TEXT],
        [
            Remark(one.path[:LONGEST_TEXT], one.line, one.severity, one.message.strip()[:LONGEST_TEXT])
            for one in answer.findings[:MOST_REMARKS]
        ],
    )
