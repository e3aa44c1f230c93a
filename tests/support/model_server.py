"""A stand-in for an OpenAI-compatible server."""

import asyncio
import inspect
import json
import re
import zlib

from tests.support.stand_in import StandIn

DIMENSIONS = 64
# Words that the stand-in's embeddings take to mean the same.
SYNONYMS = {"money": "invoice", "owed": "total"}


def completion(content, finish_reason="stop", **message):
    text = content if content is None or isinstance(content, str) else json.dumps(content)
    return {
        "choices": [
            {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish_reason}
        ],
        "usage": {"prompt_tokens": 700, "completion_tokens": 50},
    }


def finding(path, line, message="This divides by zero.", severity="high"):
    return {"path": path, "line": line, "severity": severity, "message": message}


def review_of(*findings, summary="It changes some things."):
    return completion({"summary": summary, "findings": findings})


def flag_bugs(asked):
    """A finding for each added line that says BUG, read from the prompt as a model would."""
    path, findings = None, []
    for row in asked["messages"][-1]["content"].partition("# Changes\n")[2].split("\n"):
        if row.startswith("File: "):
            path = row.split()[1]
        elif bug := re.match(r" *(\d+) \+.*BUG ?(.*)", row):
            findings.append(finding(path, int(bug[1]), bug[2] or "This divides by zero."))
    return review_of(*findings)


def vector_of(text):
    vector = [0.0] * DIMENSIONS
    for word in re.findall("[a-z]+", text.lower()):
        vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % DIMENSIONS] += 1
    return vector


class ModelStandIn(StandIn):
    def __init__(self, clock):
        super().__init__(clock)
        self.asked = []
        self.embedded = []
        # Given the request's JSON, plain or async; gives a response or a JSON value.
        self.answer = flag_bugs
        self.was_asked = asyncio.Event()

    def settings(self, more=""):
        return f'[model]\nurl = "{self.url}/v1"\nname = "coder"\n{more}\n'

    def prompts(self):
        return ["\n".join(message["content"] for message in asked["messages"]) for asked in self.asked]

    def routes(self):
        return [("POST", "/v1/chat/completions", self._complete), ("POST", "/v1/embeddings", self._embed)]

    async def _complete(self, request):
        self.asked.append(await request.json())
        self.was_asked.set()
        reply = self.answer(self.asked[-1])
        return await reply if inspect.isawaitable(reply) else reply

    async def _embed(self, request):
        texts = (await request.json())["input"]
        self.embedded += texts
        return {"data": [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(texts)][::-1]}
