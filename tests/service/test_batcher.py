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
