"""The pieces of balancing: a task's claims, the cutting of shares, and the sharing out of files."""

import functools
import itertools
import sys
import threading

import numpy as np
import pytest
from scipy.sparse import csr_array

from codedcast.master.balancing.cutting import cut
from codedcast.master.balancing.forecasts import Offer, share_out
from codedcast.master.prepared import Share
from codedcast.tasks.context import Progress
from codedcast.wire.arrays import Rows
from codedcast.wire.parts import whole_of


@pytest.mark.parametrize(("begun", "keep", "end"), [(3, 7, 7), (3, 1, 3), (3, 0, 10), (3, 99, 10)])
def test_a_trim_never_takes_a_file_that_is_claimed(begun, keep, end):
    claims = Progress().claims
    positions = claims.positions(10)
    taken = list(itertools.islice(positions, begun))
    claims.trim(keep)
    claims.trim(9 if keep == 7 else keep)
    assert claims.pace().limit == end
    assert [*taken, *positions] == list(range(end))


def test_a_task_never_passes_the_limit_that_its_worker_reports(request):
    request.addfinalizer(functools.partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    for _ in range(200):
        claims, taken = Progress().claims, []
        positions = claims.positions(127)
        taken.append(next(positions))
        task = threading.Thread(target=taken.extend, args=[positions])
        task.start()
        claims.trim(1)
        reported = claims.pace().limit
        task.join()
        assert taken == list(range(len(taken)))
        assert len(taken) <= reported


@pytest.mark.parametrize("seed", range(30))
def test_the_pieces_of_a_share_have_each_of_its_terms_once(seed):
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 9, (12, 5)) * (rng.random((12, 5)) < rng.choice([0.3, 1]))
    dense[np.arange(12), rng.integers(5, size=12)] = 1
    matrix = csr_array(dense)
    weights = Rows(matrix.data, matrix.indices, matrix.indptr, matrix.shape)
    pieces = [Share(np.arange(5), np.arange(12), weights)]
    for number in range(1, 6):
        share = pieces.pop(max(range(len(pieces)), key=lambda it: len(pieces[it].files)))
        pieces += cut(share, rng.integers(1, len(share.files)), number)
    total = np.zeros_like(dense)
    for transmissions, files, own in pieces:
        total[np.ix_(files, whole_of(transmissions))] += csr_array(own[:3], own.shape).toarray()
    assert (total == dense).all()
    numbers = np.concatenate([it.transmissions for it in pieces])
    assert len(set(numbers)) == len(numbers)
    assert set(np.flatnonzero(dense.any(axis=0))) <= set(numbers)


@pytest.mark.parametrize("seed", range(30))
def test_files_are_shared_out_as_if_one_by_one(seed):
    rng = np.random.default_rng(seed)
    offers = [Offer(*rng.choice([0.5, 1, 3], 2), rng.integers(10, 30)) for _ in range(4)]
    counts, end = share_out(files := int(rng.integers(1, 40)), offers)
    slots = sorted(it.free_in + it.call_seconds * (n + 1) for it in offers for n in range(it[2]))
    assert sum(counts) == files
    assert end == pytest.approx(slots[files - 1])
    for count, offer in zip(counts, offers, strict=True):
        assert count <= offer.most_files
        assert not count or offer.free_in + count * offer.call_seconds <= slots[files - 1]
