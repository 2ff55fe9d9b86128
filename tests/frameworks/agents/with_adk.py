import bank
from google.adk.agents import Agent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner
from google.genai import types

agent = Agent(
    name="refunds", model=LiteLlm(model="openai/gpt-4.1"), instruction=bank.PROMPT, tools=bank.TOOLS
)


async def handle(message: str) -> str:
    runner = InMemoryRunner(agent=agent, app_name="shop")
    session = await runner.session_service.create_session(app_name="shop", user_id="u")
    content = types.Content(role="user", parts=[types.Part(text=message)])
    events = runner.run_async(user_id="u", session_id=session.id, new_message=content)
    return [event async for event in events][-1].content.parts[0].text
