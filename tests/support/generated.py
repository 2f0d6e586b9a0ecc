"""Seeded source for functions that combine the habits of real code, and the plain loop over one."""

import copy
import random

import numpy as np

HEADER = """
import collections, random, time
import numpy as np
import codedcast

class Tagged(np.ndarray):
    pass

Pair = collections.namedtuple("Pair", "first rest")
buffer, scratch, memo, rng = np.empty(4), {}, {}, np.random.default_rng(0)

def series(x, turn):
    import pandas as pd
    return pd.Series(np.roll(x, turn), np.roll(list("abcd"), turn))

def frame(x, turn):
    import pandas as pd
    return pd.DataFrame({"up": series(x, turn), "down": series(-x, turn)})
"""
STEPS = [
    "file *= 2; x = x + file",
    "file[0] = 7; x = x - file",
    "params['shift'] += file; x = x + params['shift']",
    "params['seen'].append(key); x = x * len(params['seen'])",
    "params['count'] += 1; x = x + params.pop('count'); params['count'] = 0",
    "scratch['x'] = x; time.sleep(0.0005); x = scratch['x'] + 1",
    "x = x + memo.setdefault(key, key * 3)",
    "np.random.seed(key); time.sleep(0.0005); x = x + np.random.normal(size=4)",
    "random.seed(key); time.sleep(0.0005); x = x * random.random()",
    "x = x + np.random.default_rng(key).random(4)",
    "x = x + rng.integers(1, 2, size=4)",
]
RETURNS = [
    "x",
    "buffer",
    "list(x)",
    "{'all': buffer, 'parts': [x[:1], (x[1:], x.sum())]}",
    "dict(sorted({'a': x[:1], 'b': buffer}.items(), reverse=key % 2))",
    "collections.OrderedDict(a=x[:1], b=buffer)",
    "series(x, key)",
    "{'table': frame(x, key), 'raw': buffer}",
]
# A job may refuse these, but may not get them wrong.
SUBCLASSES = [
    "buffer.view(Tagged)",
    "Pair(x[0], buffer[1:])",
    "np.ma.array(x, mask=[key % 2, 0, 0, 0])",
    "collections.Counter(a=x[0], b=-abs(x[1]))",
]
FORMS = RETURNS + SUBCLASSES


def module_source(count):
    """Function `fN` returns the Nth of `FORMS`, counting round."""
    parts = [HEADER]
    for seed in range(count):
        lines = ["key, x = int(file[1]), file + 0.5"]
        lines += random.Random(seed).choices(STEPS, k=4)
        lines += ["buffer[:] = x", "time.sleep(0.0005)", f"return {FORMS[seed % len(FORMS)]}"]
        parts.append(f"@codedcast.subfunction\ndef f{seed}(file, params):")
        parts += [f"    {line}" for line in lines]
    return "\n".join(parts)


def _weighted_sum(weights, outputs):
    first = outputs[0]
    if type(first) is list and all(np.ndim(it) == 0 and np.isscalar(it) for it in first):
        outputs = list(map(np.array, outputs))
    elif isinstance(first, dict):
        return type(first)(
            {key: _weighted_sum(weights, [it[key] for it in outputs]) for key in first}
        )
    elif isinstance(first, list | tuple):
        parts = [_weighted_sum(weights, same) for same in zip(*outputs, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
    return sum(weight * output for weight, output in zip(weights, outputs, strict=True))


def plain_loop(weights, files, function, params):
    outputs = [copy.deepcopy(function(*copy.deepcopy((file, params)))) for file in files]
    return [_weighted_sum(row, outputs) for row in weights]


def assert_same(got, expected):
    if isinstance(expected, dict):
        assert (type(got), got.keys()) == (type(expected), expected.keys())
        for key in expected:
            assert_same(got[key], expected[key])
    elif isinstance(expected, list | tuple):
        assert type(got).__name__ == type(expected).__name__
        for pair in zip(got, expected, strict=True):
            assert_same(*pair)
    else:
        if hasattr(expected, "reindex_like"):
            assert (type(got), got.shape) == (type(expected), expected.shape)
            got = got.reindex_like(expected)
        assert np.ma.getmask(got).tolist() == np.ma.getmask(expected).tolist()
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-6)
