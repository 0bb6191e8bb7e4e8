from collections import Counter
from contextlib import closing

import pytest

from onmt_postens import Candidate
from onmt_postens.runtime import rows, saved
from onmt_postens.runtime.store import CandidateStore

NAMES = [f"m{number}" for number in range(16)]


def n_best(member, source):
    return [Candidate(f"{source} {rank}", member, -0.1 * rank, rank, rank + 1, -1 / 3) for rank in range(20)]


@pytest.mark.parametrize("on_disk", [False, True])
def test_many_candidates_come_back_whole_in_small_pieces_from_one_read(tmp_path, monkeypatch, on_disk):
    monkeypatch.setattr(rows, "_BYTES_AT_ONCE", 100_000)
    reads, real_read = Counter(), saved._read_rows
    monkeypatch.setattr(saved, "_read_rows", lambda path: reads.update([path]) or real_read(path))
    sources = [f"line\n{number} é" for number in range(150)]
    with closing(CandidateStore(NAMES)) as store:
        store.add_sources([(source,) for source in sources], chunk_lines=100)
        if on_disk:
            store.save_in(tmp_path, NAMES)
        for member, number in sorted(store.missing, reverse=True):
            store.put((member, number), [n_best(NAMES[member], line) for line in store.chunk(number).sources])
        pieces = list(store.results())
    assert [source for piece, _ in pieces for source in piece] == sources
    assert [line for _, piece in pieces for line in piece] == [
        [candidate for name in NAMES for candidate in n_best(name, source)] for source in sources
    ]
    assert max(len(piece) for _, piece in pieces) <= 5
    assert list(reads.values()) == ([1] * 32 if on_disk else [])
