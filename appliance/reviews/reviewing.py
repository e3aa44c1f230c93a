"""Getting the model's judgement of a pull request's changes."""

import asyncio
from contextlib import suppress
from functools import partial

from appliance.codeindex.index import CodeIndex
from appliance.codeindex.model_server import ModelError, ModelServer
from appliance.model.errors import StoreUnavailable
from appliance.model.text import counted
from appliance.providers.github.pulls import Pull, PullRequest
from appliance.reviews import runs
from appliance.reviews.asking import Answer, ask
from appliance.reviews.findings import judge
from appliance.reviews.packing import Batch, plan
from appliance.reviews.prompt import Prompter, digest
from appliance.reviews.reading import tokens_spent
from appliance.reviews.steps import Ended, Steps
from appliance.reviews.views import LeftOut, Result

OVER_BUDGET = "the daily token budget is spent"


class Reviewer:
    def __init__(self, steps: Steps, index: CodeIndex, server: ModelServer) -> None:
        assert steps.settings.model and steps.settings.reviews
        self._model, self._settings = steps.settings.model, steps.settings.reviews
        self._steps = steps
        self._index = index
        self._server = server

    async def review(self, pull: Pull, pull_request: PullRequest) -> Result:
        run, settings = self._steps.run, self._settings
        files = await pull.files()
        guidance_path, guidance = await self._guidance(pull, pull_request)
        prompter = Prompter(self._model.context_tokens, pull_request.title, pull_request.body or "", guidance)
        batches, left_out = await asyncio.to_thread(
            plan, files, settings.ignore, prompter.room_for_changes, settings.max_calls
        )
        if (unlisted := pull_request.changed_files - len(files)) > 0:
            left_out.append(LeftOut(counted(unlisted, "more file"), "not listed by GitHub"))
        known, answered, unread = run.answered(), [], []
        for batch in batches:
            if answer := known.get(digest(batch)) or await self._ask(prompter, batch):
                answered.append((batch, answer))
            else:
                unread += [hunk.path for hunk in batch]
        read = {hunk.path for batch, _ in answered for hunk in batch}
        for path in dict.fromkeys(unread):
            left_out.append(LeftOut(path, f"partly: {OVER_BUDGET}" if path in read else OVER_BUDGET))
        posted = await self._steps.inbox.store.read(runs.posted_findings, run.pull)
        summary = " ".join(dict.fromkeys(answer.summary for _, answer in answered))
        findings = await asyncio.to_thread(judge, answered, posted, settings)
        result = Result(summary, findings, left_out, guidance_path)
        await self._steps.record("judged", partial(runs.record_result, result=result))
        if not answered:
            raise Ended("skipped", OVER_BUDGET if batches else "it changes nothing that is reviewed")
        return result

    async def _guidance(self, pull: Pull, pull_request: PullRequest) -> tuple[str | None, str | None]:
        """From the base branch, so that a pull request cannot write its own instructions."""
        for path in self._settings.guidance:
            if text := await pull.text_at(path, pull_request.base.ref or pull_request.base.sha):
                return path, text
        return None, None

    async def _ask(self, prompter: Prompter, batch: Batch) -> Answer | None:
        """None if the call might overrun the day's budget."""
        run, inbox, related = self._steps.run, self._steps.inbox, []
        # A review without related code is better than none.
        with suppress(StoreUnavailable):
            related = await self._index.related(
                run.source, run.resource_key, [one.as_edit() for one in batch]
            )
        question = prompter.question(batch, related)
        spent = await inbox.store.read(tokens_spent, inbox.clock.now())
        if spent + question.prompt_tokens() + question.reply_tokens > self._settings.daily_tokens:
            return None
        call = await ask(self._server, self._model, question)
        self._server.tokens.labels("prompt").inc(call.prompt_tokens)
        self._server.tokens.labels("completion").inc(call.completion_tokens)
        record = partial(runs.record_call, model=self._model.name or "", digest=digest(batch), call=call)
        await self._steps.record("asked", record)
        if isinstance(call.answer, ModelError):
            raise call.answer
        return call.answer
