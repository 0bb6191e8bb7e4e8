import pytest

from onmt_postens import Candidate, PostEnsembleError, select, select_many

TEXTS = {"gpt": "bridge is shut", "t5": "bridge shut today", "bart": "road shut today"}
#: It shares two words with each of the others, which share one.
WINNER = TEXTS["t5"]


class Series:
    """As in pandas: no Mapping, and a loop gives the values."""

    def __init__(self, content):
        self.items = content.items
        self._values = list(content.values())

    def __iter__(self):
        return iter(self._values)


class DataFrame(list):
    columns = tuple(TEXTS)


@pytest.mark.parametrize(
    "given",
    [
        TEXTS,
        Series(TEXTS),
        {member: Candidate(text) for member, text in TEXTS.items()},
        {member: {"text": text, "log_prob": -1} for member, text in TEXTS.items()},
        [{member: text} for member, text in TEXTS.items()],
        [{"member": member, "text": text} for member, text in TEXTS.items()],
        {"candidates": [{"member": member, "text": text} for member, text in TEXTS.items()]},
    ],
)
def test_the_values_are_the_texts_and_the_keys_their_members(given):
    assert [each.text for each in select_many([given, given])] == [WINNER] * 2
    assert select(given, weights={"gpt": 1, "t5": 1, "bart": 9}).text == TEXTS["bart"]


def test_any_iterable_of_texts():
    for given in (TEXTS.values(), iter(TEXTS.values()), Series(dict(enumerate(TEXTS.values())))):
        assert select(given).text == WINNER


@pytest.mark.parametrize(
    ("function", "given", "cause"),
    [
        (select, tuple(TEXTS.items()), r"dict\(pairs\)"),
        (select, TEXTS.items(), r"dict\(pairs\)"),
        (select, [TEXTS, TEXTS], "select_many"),
        (select, {"gpt": ["a", "b"]}, "'gpt' has a list"),
        (select, {"gpt": None}, "'gpt' has a NoneType"),
        (select, {"text": "a", "member": "gpt"}, "one text"),
        (select, DataFrame(TEXTS), "DataFrame"),
        (select, None, "NoneType"),
        (select_many, {"gpt": ["a", "b"], "t5": ["a", "c"]}, "members or inputs"),
        (select_many, TEXTS.items(), "members or inputs"),
    ],
)
def test_other_shapes_are_refused_by_name(function, given, cause):
    with pytest.raises(PostEnsembleError, match=cause):
        function(given)


def test_a_set_is_refused_since_it_has_lost_votes():
    with pytest.raises(PostEnsembleError, match="lose their votes"):
        select(set(TEXTS.values()))
