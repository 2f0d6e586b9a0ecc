"""Word count by key, against a plain loop and Dask bag, embedded and on two workers."""

from collections import defaultdict

import dask.bag

import codedcast
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.functions import add_counts, word_pairs
from benchmarks.harness.measuring import race, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site

FILES, LOOP = 4, "a plain loop"


def plain_loop(texts):
    grouped = defaultdict(list)
    for text in texts:
        for word, count in word_pairs(text):
            grouped[word].append(count)
    return {word: add_counts(word, counts) for word, counts in grouped.items()}


def in_a_bag(texts, scheduler):
    """Dask's own quickest way to count, which sums in each partition before anything is sent."""
    words = dask.bag.from_sequence(texts, partition_size=1).map(str.split).flatten()
    return dict(words.frequencies().compute(scheduler=scheduler))


def _trial(count, texts, expected):
    def once():
        counts, seconds = timed(count, texts)
        assert dict(counts) == expected
        return seconds

    return once


def measure(quick):
    size = 10_000 if quick else 200_000
    with Site() as site:
        ours = Services(site)
        ours.add_workers([HERE] * 2)
        ways = {
            LOOP: plain_loop,
            "embedded": lambda it: codedcast.mapreduce(it, word_pairs, add_counts, by_key=True),
            "on a broker": lambda it: ours.cluster.mapreduce(
                it, word_pairs, add_counts, by_key=True
            ).result(),
            "Dask bag, in processes": lambda it: in_a_bag(it, "processes"),
            "Dask bag, in threads": lambda it: in_a_bag(it, "threads"),
        }
        for kind, step in ("different", size), ("the same", 0):
            texts = [" ".join(f"w{at * step + it}" for it in range(size)) for at in range(FILES)]
            expected = plain_loop(texts)
            trials = {name: _trial(way, texts, expected) for name, way in ways.items()}
            seconds = race(trials, 1 if quick else 3)
            case = f"{FILES} files of {size:,} distinct words, {kind} in each file"
            yield from times(case, seconds)
            for name in "embedded", "on a broker":
                yield Figure(
                    case, f"{name}: time over {LOOP}", seconds[name] / seconds[LOOP], most=1.5
                )
                # The target is for the scheduler that a bag has by default.
                for peer, least in ("Dask bag, in processes", 1), ("Dask bag, in threads", None):
                    gain = seconds[peer] / seconds[name]
                    yield Figure(case, f"{name}: speed-up over {peer}", gain, least=least)
