"""Real small models on loopback, for those who opt in. docs/reviews.md says how."""

import asyncio
import os
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp

from tests.support.process import ROOT, free_port

# A Python that has the packages which serve_models.py needs.
PYTHON = os.environ.get("HOOKSTEAD_MODELS_PYTHON")
SCRIPT = Path(__file__).with_name("serve_models.py")
CONTEXT_TOKENS = 4096


def embeddings_server():
    return _serving(lambda port: [PYTHON, SCRIPT, "embeddings", port])


def chat_server():
    """llama.cpp's own server, which holds the model to the schema."""
    weights = ROOT / "build" / "smollm2-135m-instruct.gguf"
    if not weights.exists():
        weights.parent.mkdir(exist_ok=True)
        subprocess.run([PYTHON, SCRIPT, "convert", weights], check=True)
    options = ("--threads", "1", "--parallel", "1", "--seed", "1", "--ctx-size", str(CONTEXT_TOKENS))
    return _serving(
        lambda port: ["llama-server", "-m", weights, "--host", "127.0.0.1", "--port", port, *options]
    )


@asynccontextmanager
async def _serving(command):
    port = str(free_port())
    server = await asyncio.create_subprocess_exec(*command(port), stderr=subprocess.DEVNULL)
    try:
        async with asyncio.timeout(300):
            while not await _is_up(f"http://127.0.0.1:{port}/health"):
                assert server.returncode is None, f"{command(port)} ended with status {server.returncode}"
                await asyncio.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(ProcessLookupError):
            server.kill()
        await server.wait()


async def _is_up(url):
    with suppress(aiohttp.ClientError):
        async with aiohttp.request("GET", url) as response:
            return response.status == 200
    return False
