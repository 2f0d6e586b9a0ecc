import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import codedcast
from codedcast.examples import digits, parity, portfolios, risk, terasort, wordcount

TEXTS = [path.read_bytes() for path in sorted(Path(re.__file__).parents[1].glob("[a-c]*.py"))][:17]


def test_risk_agrees_with_direct_computation():
    desks, options = risk.book()
    losses = codedcast.run(desks, options, risk.revalue, capacity=8, fanout=8)
    for desk, positions in desks.items():
        direct = sum(held * risk.revalue(options[name]) for name, held in positions.items())
        np.testing.assert_allclose(losses[desk], direct, rtol=0, atol=1e-8)
    assert losses.report.transmissions == 8


def test_training_reaches_the_accuracy_of_direct_computation():
    weights, shards, held_out = digits.load()
    coded, direct = (it(weights, shards, 60) for it in (digits.train_coded, digits.train_directly))
    np.testing.assert_allclose(coded, direct, rtol=0, atol=1e-9)
    assert digits.accuracy(coded, held_out).tolist() == digits.accuracy(direct, held_out).tolist()
    assert digits.accuracy(coded, held_out).min() > 0.9
    assert not np.allclose(coded[0], coded[1])


@pytest.mark.parametrize("lost", [(0, 7, 16), (3, 17), (18, 19)])
def test_parity_recovers_lost_files(lost):
    blocks = [*TEXTS, *parity.encode(TEXTS, 3)]
    left = [None if at in lost else block for at, block in enumerate(blocks)]
    assert parity.recover(left, list(map(len, TEXTS))) == {at: TEXTS[at] for at in lost if at < 17}


def test_word_count_agrees_with_a_counter():
    result = codedcast.mapreduce(TEXTS, wordcount.words, wordcount.total, by_key=True)
    assert dict(result) == Counter(re.findall(r"\w+", b" ".join(TEXTS).decode().lower()))


def test_terasort_agrees_with_a_numpy_sort():
    files = [terasort.records(1000 + seed, seed) for seed in range(11)]
    result = codedcast.mapreduce(files, terasort.split, terasort.sort, nodes=5, redundancy=3)
    expected = np.sort(np.frombuffer(b"".join(files), "S100"))
    assert np.concatenate(list(result.values())).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("example", "shows"),
    [
        ("risk", "desk 8: 99% value at risk"),
        ("digits", "direct accuracy"),
        ("parity", "identical: True"),
        ("wordcount", "'the'"),
        ("terasort", "in order: True"),
    ],
)
def test_each_example_runs_as_a_script(example, shows, tmp_path):
    for number, text in enumerate(TEXTS):
        (tmp_path / f"{number}.txt").write_bytes(text)
    command = [sys.executable, "-m", f"codedcast.examples.{example}", tmp_path]
    assert shows in subprocess.check_output(command, text=True)


def test_portfolios_are_labelled_and_repriced_from_the_cache(cluster, tmp_path):
    held, book = portfolios.positions(portfolios.market()[0]), tmp_path / "book.parquet"
    evaluations = []
    for quantity in 1, 500:
        held.loc[0, "quantity"] = quantity
        held.to_parquet(book)
        portfolios.check(result := portfolios.reprice(cluster, book), book)
        evaluations.append(result.report.evaluations)
    assert evaluations[0] >= 15
    assert evaluations[1] == 0


def test_training_with_pytorch_agrees_with_a_plain_loop():
    pytest.importorskip("torch", reason="PyTorch is too large for the default test set-up")
    command = [sys.executable, "-m", "codedcast.examples.training", "--rounds", "2"]
    assert "agrees with a plain loop" in subprocess.check_output(command, text=True)
