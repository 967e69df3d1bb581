"""A URL as the agent: a service that is already running, and answers Chat Completions requests."""

import asyncio
import json
import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from everyrun.agents.api import MAX_REPLY_BYTES, TOO_LONG, open_agent_api
from everyrun.agents.episode import Agent, Episode
from everyrun.messages import read_history
from everyrun.models import Spend, retry_after
from everyrun.processes import GRACE_SECONDS, as_headers
from everyrun.records import AgentCrashed, InputError, Outage, Refused, describe, is_http
from everyrun.tools import is_listening

KEY_VARIABLE = "EVERYRUN_AGENT_API_KEY"

_QUIET_SECONDS = 0.5
_WATCH_SECONDS = GRACE_SECONDS
_BUSY = (429, 502, 503, 504)
_WRONG_URL_OR_KEY = (401, 403, 404, 405)


class RemoteAgent(Agent):
    """Posts the conversation once a turn. Headers tell the service of the trial's sandbox."""

    external = True

    def __init__(self, url: str, charge: Spend) -> None:
        if not is_http(url):
            raise InputError("this URL has no host, or a bad port.", "--agent")
        parts = urlsplit(url)
        if parts.path.rstrip("/").endswith("/v1"):
            parts = parts._replace(path=f"{parts.path.rstrip('/')}/chat/completions")
        self._url, self._charge = parts.geturl(), charge
        self._watch_until: float | None = None
        self._writes_late = False

    async def verify(self) -> None:
        if not await is_listening(self._url):
            raise InputError(f"nothing answers at {self._url}. Start the agent first.", "--agent")

    async def play(self, episode: Episode) -> None:
        async with open_agent_api(episode, self._charge) as api:
            headers = as_headers(await api.values()) | _authorization()
            system = [{"role": "system", "content": episode.instructions}]
            while True:
                messages = (system if episode.instructions else []) + await api.messages()
                answer = await self._post({"model": "agent", "messages": messages}, headers)
                reply = _reply_in(answer)
                await api.record(answer.get("steps"), answer.get("usage"), answer.get("model"))
                if not await api.end_turn(reply):
                    break
            if episode.sandbox.schema:
                with episode.clock.paused():
                    await self._wait_for_writes(episode)

    async def _wait_for_writes(self, episode: Episode) -> None:
        """A service's background work cannot be seen, so wait until its writes have paused.

        The run's first trials are watched for longer, and all are once any has written late.
        """
        replied = time.monotonic()
        self._watch_until = self._watch_until or replied + _WATCH_SECONDS
        while True:
            steps = len(episode.steps)
            await asyncio.sleep(_QUIET_SECONDS)
            wrote, now = await episode.poll() or len(episode.steps) != steps, time.monotonic()
            self._writes_late |= bool(wrote)
            watch_until = replied + _WATCH_SECONDS if self._writes_late else self._watch_until
            if not wrote and now >= watch_until:
                return
            if wrote and now >= replied + GRACE_SECONDS:
                episode.note_left_running()
                return

    async def _post(self, body: Mapping[str, Any], headers: Mapping[str, str]) -> Any:
        import aiohttp

        try:
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_connect=30)) as session,
                session.post(self._url, json=body, headers=headers, allow_redirects=False) as reply,
            ):
                text = await _read(reply)
        except aiohttp.ClientError as error:
            # A service that drops one request has crashed on it. One that has gone is an outage.
            unreached = isinstance(error, aiohttp.ClientConnectorError | TimeoutError)
            if unreached or not await is_listening(self._url):
                raise Outage(f"The agent at {self._url} is down: {describe(error)}") from None
            raise AgentCrashed(f"it dropped the connection: {describe(error)}") from None

        said = f"HTTP {reply.status}: {' '.join(text.split())[:300]}"
        if reply.status in _BUSY:
            raise Outage(f"The agent answered {said}", retry_after=retry_after(reply.headers))
        if reply.status in _WRONG_URL_OR_KEY or 300 <= reply.status < 400:
            raise Refused(f"{self._url} answered {said}. Check the URL, and {KEY_VARIABLE}.")
        if reply.status >= 400:
            raise AgentCrashed(f"it answered {said}")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            raise AgentCrashed(f"its answer is not JSON: {said}") from None


def _authorization() -> dict[str, str]:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    return {"Authorization": f"Bearer {key}"} if key else {}


async def _read(reply: Any) -> str:
    content = bytearray()
    async for chunk in reply.content.iter_any():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise AgentCrashed(TOO_LONG)
    return content.decode(errors="replace")


def _reply_in(answer: Any) -> str:
    try:
        (step,) = read_history([{**answer["choices"][0]["message"], "role": "assistant"}])
    except (LookupError, TypeError, ValueError):
        raise AgentCrashed(f"its answer has no choices[0].message: {answer!r:.200}") from None
    if step.tool_calls and not step.text:
        raise Refused(
            "The agent answered with tool calls for us to run, as a model does. Test a model with "
            "--model compat/NAME@URL. An agent calls tools itself, at X-Everyrun-Mcp-Url."
        )
    return step.text
