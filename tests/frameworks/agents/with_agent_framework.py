import bank
from agent_framework import Agent, tool
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatCompletionClient

enable_instrumentation(enable_sensitive_data=True)
agent = Agent(
    client=OpenAIChatCompletionClient(model="gpt-4.1"),
    name="refunds",
    instructions=bank.PROMPT,
    tools=[tool(function, approval_mode="never_require") for function in bank.TOOLS],
)


async def handle(message: str) -> str:
    return (await agent.run(message)).text
