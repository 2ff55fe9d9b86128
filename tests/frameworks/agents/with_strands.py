import bank
from strands import Agent, tool
from strands.models.openai import OpenAIModel


def handle(message: str) -> str:
    agent = Agent(
        model=OpenAIModel(model_id="gpt-4.1"),
        system_prompt=bank.PROMPT,
        tools=[tool(function) for function in bank.TOOLS],
        callback_handler=None,
    )
    return str(agent(message))
