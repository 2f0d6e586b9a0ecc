import sys

import numpy as np
import pytest

import codedcast

PAIR = [[1, 2]]


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ((PAIR, [1, 2, 3]), {}, "2 files, but there are 3"),
        (({"u": {"alpha": 1}}, {"alpah": 1}), {}, "'alpha'.*matches no file"),
        (([[1, np.nan]], [1, 2]), {}, "finite"),
        (([[1, 11]], [1, 2]), {"field": "GF(11)"}, "11"),
        ((PAIR, [1, 12]), {"field": "GF(11)"}, "file 1.*12"),
        ((PAIR, [1, 2.5]), {"field": "int"}, "file 1.*2.5"),
        ((PAIR, [1, 2**53 + 1]), {}, 'field="int"'),
        ((PAIR, [1, 2]), {"field": "GF(6)"}, "GF\\(6\\)"),
        ((PAIR, [1, 2]), {"capacity": 0}, "capacity"),
        ((PAIR, [1, 2]), {"fanout": 1.5}, "fanout"),
        ((PAIR, [1, 2]), {"capacity": 1, "servers": 1}, "2 servers"),
        ((PAIR, [1, 2]), {"scheme": "fancy"}, "fancy"),
        ((PAIR, [1, 2]), {"timeout": -1}, "timeout"),
        ((PAIR, [1, 2]), {"params": 1}, "params"),
        ((PAIR, [1, 2]), {"plan": "nowhere.npz"}, "nowhere.npz"),
        ((PAIR, [np.ones(2), np.ones(3)]), {"capacity": 2}, r"differ in shape.*\(2,\).*\(3,\)"),
        ((PAIR, [np.ones(2), np.ones(3)]), {"capacity": 1}, "file 0 and file 1 differ in shape"),
        ((PAIR, [np.ones((2, 3)), np.ones((3, 2))]), {"capacity": 1}, "differ in shape"),
        ((PAIR, [1, object()]), {}, "file 1.*object"),
        ((PAIR, [1, 2], lambda _: None), {}, "file [01].*None"),
        ((PAIR, [1, 2], "math:nothing"), {}, "unknown function"),
        ((PAIR, [1, 2], 3), {}, "callable"),
        ((PAIR, []), {}, "no files"),
    ],
)
def test_bad_input_names_its_cause(run, arguments, options, cause):
    with pytest.raises(codedcast.InputError, match=cause):
        run(*arguments, **options)


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda x: 1 / x, "ZeroDivisionError"), (lambda x: x or sys.exit(4), "SystemExit: 4")],
)
def test_a_failing_function_gives_the_file_the_worker_and_the_traceback(run, function, cause):
    with pytest.raises(codedcast.JobError, match=rf"(?s)file 'bad'.*worker.*{cause}.*Traceback"):
        run(PAIR, {"good": 1, "bad": 0}, function)


def test_a_closed_cluster_refuses_work():
    with codedcast.connect() as cluster:
        pass
    with pytest.raises(codedcast.Error, match="closed"):
        cluster.submit(PAIR, [1, 2])


@pytest.mark.parametrize(
    "url", ["http://host", "amqp://me:se/cret@host", "amqp://me:secret@host:x"]
)
def test_a_bad_url_is_not_echoed(url):
    with pytest.raises(codedcast.InputError) as raised:
        codedcast.connect(url)
    assert "cret" not in str(raised.value)
