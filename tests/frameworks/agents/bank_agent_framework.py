import bank
from agent_framework import Agent, MCPStdioTool, MCPStreamableHTTPTool, Message, tool
from agent_framework.observability import enable_instrumentation
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient

enable_instrumentation(enable_sensitive_data=True)
sessions = {}


def tools_for(feature):
    if feature == "stdio":
        return [MCPStdioTool(name="bank", **bank.STDIO), bank.opening_hours]
    if feature == "http":
        server = MCPStreamableHTTPTool(name="bank", url=bank.URL, tool_name_prefix="bank")
        return [server, bank.opening_hours]
    if feature == "approval":
        return [bank.query_order, tool(bank.compensate_order, approval_mode="always_require")]
    return bank.TOOLS


async def handle(message: str) -> str:
    feature = bank.feature_of(message)
    client = OpenAIChatClient if feature == "streaming" else OpenAIChatCompletionClient
    async with Agent(
        client=client(model="gpt-4.1"),
        name="refunds",
        instructions=bank.prompt(),
        tools=tools_for(feature),
    ) as agent:
        if feature == "streaming":
            return "".join([update.text async for update in agent.run(message, stream=True)])
        if feature == "structured":
            return (await agent.run(message, options={"response_format": bank.Reply})).value.text
        session = sessions.setdefault(feature, agent.create_session())
        result = await agent.run(message, session=session)
        while requests := result.user_input_requests:
            said = [one.to_function_approval_response(bank.approves(message)) for one in requests]
            result = await agent.run(Message("user", said), session=session)
        return result.text
