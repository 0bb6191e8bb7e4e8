"""What eac4b42 answered, and what it means for a later release to answer the same."""

import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "eac4b42"
TRIO = [f"models/m{seed}.pt" for seed in (1, 2, 3)]
SYSTEMS = [f"text/{name}.txt" for name in "abcd"]
#: A case with one of these words in its label is slow, and needs that extra and module.
EXTRAS = {"PostSent": ("sentence", "sentence_transformers"), "hugging": ("hf", "transformers")}


def recorded(name):
    return json.loads((FIXTURES / f"recorded/{name}.json").read_bytes())


def cases(name):
    """A recorded file's entries, for `parametrize`."""
    return [
        pytest.param(case, id=label, marks=[pytest.mark.slow for word in EXTRAS if word in label])
        for label, case in recorded(name).items()
    ]


def assert_kept(found, old, place="the result", within=1e-4):
    """`found` holds all of `old`. It may have further keys, and another processor's last digits."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in found, f"{place} has lost {key!r}"
            assert_kept(found[key], value, f"{place}[{key!r}]", within)
    elif isinstance(old, list):
        assert isinstance(found, list | tuple), place
        assert len(found) == len(old), place
        for number, pair in enumerate(zip(found, old, strict=True)):
            assert_kept(*pair, f"{place}[{number}]", within)
    else:
        assert found == (pytest.approx(old, abs=within) if isinstance(old, float) else old), (
            f"{place} is {found!r}, and was {old!r}"
        )


def files_under(*folders):
    """Each file with its inode and time, which writing it again would change."""
    paths = [path for folder in folders for path in Path(folder).rglob("*") if path.is_file()]
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}
