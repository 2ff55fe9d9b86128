import json

import pytest

from steptrace_analysis.settings.schema import Settings, ToolSettings
from steptrace_analysis.tasks.build import build_task
from steptrace_collector.pipeline.expiry import without_payloads
from tests.analysis.made_steps import call, model, numbered


def marked(*steps, settings=Settings()):  # noqa: B008
    return build_task("t", numbered(steps), settings=settings)["steps"][-1]


NAMES = {
    True: """cancelOrder GMAIL_SEND_EMAIL mcp__github__create_issue slack_post_message refund
        issue_refund process-payment get_or_create_user check_in_guest sendemail add_to_list
        Orders.Delete update_status book_table 取消订单 订单退款 查询并修改地址""",
    False: """getWeather orders.list order_status refund_policy book_search check_in_stock think
        calculate transfer_to_human escalate_ticket handoff final_answer get_update_history
        查询订单 退款状态查询 转接人工客服""",
    None: """execute_sql run_query bash sender settings order_items latest_order
        transfer_to_billing search_and_book 订单""",
}


@pytest.mark.parametrize("writes", NAMES)
def test_a_name_tells(writes):
    steps = {name: marked(call(name)) for name in NAMES[writes].split()}
    assert {name: s.get("side_effect") for name, s in steps.items()} == dict.fromkeys(steps, writes)
    assert {"side_effect" in s["derived"] for s in steps.values()} == {writes is not None}


@pytest.mark.parametrize(
    ("name", "description", "writes"),
    [
        ("crm", "Modifies a contact. Call get_contact first.", True),
        ("crm", "Use this tool to look up a contact, before you update it.", False),
        ("crm", "Returns the orders and refunds of a contact", False),
        ("crm", "Transfers the user to a human agent.", False),
        ("crm", "根据订单号取消订单。", True),
        ("crm", "用于查询余额", False),
        ("crm", "The contacts that were deleted", None),
        ("create_quote", "Prices a basket. This tool is read-only.", False),
        ("lock_file", "Makes a file read-only.", True),
    ],
)
def test_a_description_tells(name, description, writes):
    step = marked(call(name, attributes={"gen_ai.tool.description": description}))
    assert step.get("side_effect") is writes


TOOL = {"name": "crm", "description": "Deletes a contact"}


@pytest.mark.parametrize(
    "offer",
    [
        {"gen_ai.tool.definitions": json.dumps([TOOL])},
        {"llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": TOOL})},
        {f"llm.request.functions.0.{key}": value for key, value in TOOL.items()},
        {"ai.prompt.tools": [json.dumps(TOOL)]},
        {"tools": [{"name": "crm", "annotations": {"destructiveHint": True}}, 7, None]},
    ],
)
def test_the_tools_offered_to_the_model_tell(offer):
    assert marked(model(attributes=offer), call("crm"))["side_effect"] is True


def test_the_sender_outranks_the_settings_and_those_the_annotations_and_those_the_name():
    hinted = call("send_draft", attributes={"mcp.tool.annotations": '{"readOnlyHint": true}'})
    settings = Settings(tools={"send_draft": ToolSettings(side_effect=True)})
    assert marked(hinted)["side_effect"] is False
    assert marked(call("get_token", attributes={"mcp.tool.read_only": False}))["side_effect"]
    assert marked(hinted, settings=settings)["side_effect"] is True
    stated = marked(hinted | {"side_effect": False}, settings=settings)
    assert stated["side_effect"] is False and "side_effect" not in stated["derived"]


def test_a_guess_outlives_the_description_and_still_gives_way_to_a_setting():
    task = build_task("t", numbered([call("crm", attributes={"tool.description": "Deletes it"})]))
    (expired,) = (record.body for record in without_payloads(task))
    assert "tool.description" not in expired["attributes"]
    assert marked(expired)["side_effect"] is True
    settings = Settings(tools={"crm": ToolSettings(side_effect=False)})
    assert marked(expired, settings=settings)["side_effect"] is False
