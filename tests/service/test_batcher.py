import asyncio

from onmt_postens.errors import InputError
from onmt_postens.service.batcher import Batcher


def answers_and_calls(requests):
    calls = []

    def work(items):
        calls.append(items)
        if "bad" in items:
            raise InputError("a bad line")
        return [item.upper() for item in items]

    async def main():
        batcher = Batcher(work, most_cost=3)
        return await asyncio.gather(
            *map(batcher.submit, requests, map(len, requests)), return_exceptions=True
        )

    return asyncio.run(main()), calls


def test_waiting_requests_share_a_call_up_to_its_size():
    answers, calls = answers_and_calls([["a"], ["b", "c"], ["d"], list("efgh")])
    assert answers == [["A"], ["B", "C"], ["D"], list("EFGH")]
    assert calls == [list("abc"), ["d"], list("efgh")]


def test_a_bad_line_fails_only_its_own_request():
    (first, second, third), _ = answers_and_calls([["a"], ["bad"], ["c"]])
    assert (first, type(second), third) == (["A"], InputError, ["C"])


def test_clients_that_ask_again_at_once_come_to_share_each_call(monkeypatch):
    # Far longer than any pause of a busy machine. A wait that ran to its end would stall the test.
    monkeypatch.setattr("onmt_postens.service.batcher._LINGER_SHARE", 1e9)
    monkeypatch.setattr("onmt_postens.service.batcher._MOST_LINGER_SECONDS", 600)
    calls = []

    async def main():
        batcher = Batcher(lambda items: calls.append(sorted(items)) or items, most_cost=10)

        async def client(name, pause):
            for _ in range(3):
                await batcher.submit([name], 1)
                await asyncio.sleep(pause)

        await asyncio.wait_for(asyncio.gather(client("quick", 0), client("slow", 0.05)), 60)

    asyncio.run(main())
    assert calls == [["quick", "slow"]] * 3


def test_a_client_that_has_left_is_not_waited_for_to_the_end():
    async def main():
        batcher = Batcher(list, most_cost=10)
        await asyncio.gather(batcher.submit(["a"], 1), batcher.submit(["b"], 1))
        return await asyncio.wait_for(batcher.submit(["c"], 1), 60)

    assert asyncio.run(main()) == ["c"]
