"""Whether a tool's name or description, in English or Chinese, speaks of a write or of a read."""

import re
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WRITES = _set(
    """accept activate add adjust allocate amend append apply approve assign attach authorize ban
    buy cancel change clear close compensate configure create deactivate decline decrement delete
    deliver deploy destroy disable disconnect dismiss dispatch drop edit enable enroll erase extend
    freeze give grant increment insert install invite kill lock merge migrate modify move mute
    notify overwrite pause pay persist provision publish purge push put reactivate reassign rebook
    reboot recharge redeem refill register reimburse reject remove rename renew reopen replace
    reschedule resend reserve reset restart restore resume revert revoke rollback rotate save sell
    send set settle share submit subscribe suspend terminate toggle truncate turn unassign unblock
    undo unfreeze uninstall unlock unsubscribe update upgrade downgrade upload upsert void waive
    withdraw write mkdir rm"""
)
# These are nouns too, as in `refund_policy` or `book_search`.
_WRITES_OR_NOUNS = _set(
    """archive block book charge checkin checkout comment commit copy credit debit deposit email
    exchange forward import issue mark order patch place post purchase record refund release reply
    return schedule ship signup start stop store switch tag topup transfer trigger tweet"""
)
_MOSTLY_NOUNS = _set("block comment credit email issue order record release store tag")
_READS = _set(
    """analyse analyze ask browse calc calculate calculator check classify compare compute count
    describe estimate evaluate explain extract fetch find get glob grep inspect list load locate
    look lookup ls parse peek predict preview query read reason recommend reflect retrieve search
    select show simulate sleep suggest summarise summarize think thinking translate validate view
    wait"""
)
_READ_NOUNS = _set(
    """availability balance date detail details eligibility faq forecast history info information
    metadata options policy price quote rate rates rules stats status summary total weather"""
)
# These verbs say nothing by themselves, but do in `make_payment` or `open_ticket`.
_VAGUE = _set("do execute file handle initiate make open perform process raise request run")
_DEEDS = _set(
    """account booking cancellation charge claim deposit exchange order payment payout purchase
    refund reservation return ticket trade transaction transfer withdrawal"""
)
_CHINESE = {
    word: meaning
    for meaning, words in {
        "update": """创建 新建 新增 添加 增加 插入 写入 保存 更新 修改 更改 变更 编辑 设置 删除 移除
            清空 清除 取消 撤销 回滚 提交 发送 发布 发放 发起 推送 上传 下单 改签 办理 开通 启用
            禁用 停用 关闭 冻结 解冻 绑定 解绑 重置 重启 部署 批准 驳回 分配 注销 退订 暂停 恢复""",
        "refund": """退款 退货 退票 换货 支付 付款 扣款 转账 充值 提现 预订 预定 预约 订票 购买 发货
            补偿 赔付 注册 订阅 通知 申请""",
        "get": """查询 查看 查找 搜索 检索 获取 读取 列出 检查 校验 计算 估算 统计 分析 思考 翻译
            总结 预览 推荐 返回 查""",
        "status": "状态 详情 信息 记录 历史 列表 政策 规则 进度 余额 天气",
        "and": "并且 然后 并",
    }.items()
    for word in words.split()
}
_WORD = re.compile(
    "|".join([*sorted(_CHINESE, key=len, reverse=True), "[A-Z]?[a-z]+|[A-Z]+(?![a-z])"])
)
_TWO_WORDS = re.compile(
    r"\b(check (?=(?:in|out)(?! stock)\b)|(?:top|sign) (?=up\b)|roll (?=back\b))"
)
_RUN_TOGETHER = re.compile(
    r"(get|fetch|search|send|create|update|delete|cancel)(?!ing|able|l?ation)(\w{4,})"
)
_NAMESPACE = re.compile(r"__|[./:]")
_CLAUSE = re.compile(r" (?:and|or|then) ")
_HANDS_OVER = re.compile(
    r"escalat|\bhand ?(off|over)|\b(transfer|route|forward|delegate|connect)s?\b.*\bto\b.*"
    r"\b(humans?|agents?|assistant|operator|person|representative|specialist|supervisor)\b"
    r"|\btransfer (call|chat|conversation)\b|^final (answer|result)$"
)
_HANDS_OVER_IN_CHINESE = re.compile("转[^，。]{0,4}(人工|客服|坐席)")
_OPENING = re.compile(
    r"^\W*((use|call) (this|it)( \w+)? to|(this|an?|the) (tool|function)( (to|that|will|can))?"
    r"|(useful|used|tool) to)\s+",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.;]\s|[\n。；]")
_READ_ONLY = re.compile(
    r"(^|[.(\[]\s*|\b(tool|function|this|it) is )read.only\s*([.,:;)\]]|$)"
    r"|\b(has|with) no side.effects"
    r"|\b(does not|doesn't|will not|never) (change|modify|write)s? (anything|any (data|state))"
    r"|(^|[，。（])只读|无副作用|不会(修改|更改)任何",
    re.IGNORECASE,
)
_MAX_CHARS = 300


@lru_cache(maxsize=4096)
def name_writes(name: str) -> bool | None:
    """``None`` when the name does not tell. Any naming style will do, with or without a prefix."""
    name = name[-_MAX_CHARS:]
    if _hands_over(name):
        return False
    text = _plain(_NAMESPACE.split(name)[-1])
    if text.startswith("transfer to "):  # Frameworks name a handoff so, and banks a payment.
        return None
    return _writes(text)


def description_writes(description: str) -> bool | None:
    """By the verb that opens the first sentence, since the rest often speaks of other tools."""
    sentence = _SENTENCE_END.split(_OPENING.sub("", description.strip()[:_MAX_CHARS]))[0]
    first, _, rest = _plain(sentence).partition(" ")
    if sentence[:1].isascii():
        known = _WRITES | _WRITES_OR_NOUNS | _READS | _VAGUE
        stems = (first, first.removesuffix("s"), first.removesuffix("es"), f"{first[:-3]}y")
        first = next((stem for stem in stems if stem in known), "")
        if not first:
            return None
    if first == "return" or _hands_over(sentence):
        return False
    return _writes(f"{first} {rest}")


def claims_read_only(description: str) -> bool:
    return bool(_READ_ONLY.search(description[: 10 * _MAX_CHARS]))


def _hands_over(text: str) -> bool:
    return bool(_HANDS_OVER_IN_CHINESE.search(text) or _HANDS_OVER.search(_plain(text)))


def _plain(text: str) -> str:
    """Lower-case English words with spaces between. Unknown Chinese words are left out."""
    plain = " ".join(_CHINESE.get(word, word.lower()) for word in _WORD.findall(text))
    if glued := _RUN_TOGETHER.fullmatch(plain):
        return " ".join(glued.groups())
    return _TWO_WORDS.sub(lambda match: match[1].strip(), plain)


def _writes(text: str) -> bool | None:
    first, *later = (clause.split() for clause in _CLAUSE.split(text))
    verbs = {words[0] for words in later if words}
    if not verbs.isdisjoint(_WRITES):
        return True
    said = _clause_writes(first)
    return None if said is False and not verbs.isdisjoint(_WRITES_OR_NOUNS) else said


def _clause_writes(words: list[str]) -> bool | None:
    if not words:
        return None
    if words[0] in _VAGUE and words[-1] in _DEEDS:
        return True
    if words[0] in ("execute", "run") and "query" in words:  # A query in SQL may well write.
        return None
    for index, word in enumerate(words):
        # In `book_wait_list` the last word is the verb or a noun; in `book_view_room` neither is.
        is_verb = index in (0, len(words) - 1) or words[0] not in _WRITES_OR_NOUNS - _MOSTLY_NOUNS
        if word in _WRITES or (word in _READS and is_verb):
            return word in _WRITES
    if words[-1] in _READ_NOUNS:
        return False
    if words[0] in _WRITES_OR_NOUNS - _MOSTLY_NOUNS:
        return True
    if words[0] in _MOSTLY_NOUNS:  # `issue_refund` and `order_cancellation`, but not `order_items`.
        return True if len(words) > 1 and words[-1] in _DEEDS else None
    return True if set(words[1:-1]) & (_WRITES_OR_NOUNS - _MOSTLY_NOUNS) else None
