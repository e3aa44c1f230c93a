from tests.support.kills import survive_kills


async def test_two_hundred_kills_lose_and_reorder_nothing(launch, destination):
    await survive_kills(launch, destination, 200)
