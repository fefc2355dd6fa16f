"""The same agent on OpenAI's Agents SDK: no sandbox, nothing stored. Takes the endpoint's URL."""

import asyncio
import subprocess
import sys

import agents
from openai import AsyncOpenAI


@agents.function_tool
def shell(command: list[str]) -> str:
    """Runs a command."""
    return subprocess.run(command, capture_output=True, text=True).stdout


async def main() -> None:
    agents.set_tracing_disabled(True)
    agents.set_default_openai_client(AsyncOpenAI(base_url=sys.argv[1], api_key="none"))
    settings = agents.ModelSettings(store=False)
    agent = agents.Agent("bench", model="bench", tools=[shell], model_settings=settings)
    async for _ in agents.Runner.run_streamed(agent, "Go", max_turns=10_000).stream_events():
        pass


asyncio.run(main())
