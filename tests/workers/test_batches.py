from appliance.activity.applying import Activity


def job(number):
    return {
        "repository": {"id": 1, "full_name": "acme/site"},
        "workflow_job": {"id": number, "run_id": 1, "status": "queued", "created_at": "2027-01-01T00:00:00Z"},
    }


async def test_a_task_that_makes_its_handler_raise_dies_alone_and_writes_nothing(start):
    def raise_at_three(txn, updates):
        if any(update.item.id == "3" for update in updates):
            raise RuntimeError("three")

    hookstead = await start()
    hookstead.core.parts[Activity].listeners.append(raise_at_three)
    await hookstead.post("/pause", route="activity")
    for number in range(1, 6):
        await hookstead.send(job(number), "workflow_job")
    await hookstead.post("/resume", route="activity")
    await hookstead.idle()
    assert [task["state"] for task in await hookstead.items("/tasks")] == [
        "done",
        "done",
        "dead",
        "done",
        "done",
    ]
    assert sorted(one["id"] for one in await hookstead.items("/jobs")) == ["1", "2", "4", "5"]
