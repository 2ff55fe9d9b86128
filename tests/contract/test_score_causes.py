from tests.contract.contents import all_text

CAUSES = ("wrong_amount", "paid Ann twice")


def causes(task):
    return [score.get("cause") for score in task["scores"]]


def add(service):
    service.add_steps([{"task_id": "T", "ts": "2020-01-01T00:00:00Z", "terminal": "completed"}])
    service.add_scores(
        [
            {"task_id": "T", "name": "tone", "value": False, "score_id": str(n), "cause": cause}
            for n, cause in enumerate(CAUSES)
        ]
    )


def test_a_cause_is_read_back_until_it_expires_as_text(start, db):
    service = start(retention={"payload_days": 1e-9})
    add(service)
    assert causes(service.get_task("T")) == causes(service.get_outline("T")) == list(CAUSES)
    service.lifecycle.apply_retention()
    assert causes(service.get_task("T")) == ["wrong_amount", None]
    assert "Ann" not in all_text(service, db)


def test_without_content_only_a_cause_that_is_one_word_is_stored(start, db):
    service = start(privacy={"content": "none"})
    add(service)
    assert causes(service.get_task("T"))[0] == "wrong_amount"
    assert "Ann" not in all_text(service, db)
