"""`codedcast user --keep` deletes only the oldest results."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from codedcast.user import folder
from codedcast.user.machine import Received


def test_a_result_that_is_being_saved_is_not_taken_for_an_old_one(tmp_path, monkeypatch):
    old, slow, quick = (f"20270101-00000{second}-{'0' * 12}" for second in range(3))
    results, save_value = folder.ResultsFolder(tmp_path, keep=2), folder.save_value
    written, overtaken = threading.Event(), threading.Event()

    def pause_after_writing(stem, value):
        path = save_value(stem, value)
        if stem.name == slow:
            written.set()
            overtaken.wait(0.3)
        return path

    monkeypatch.setattr(folder, "save_value", pause_after_writing)
    results.save(Received(np.ones(1), old, None))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(results.save, Received(np.ones(1), slow, None))
        written.wait()
        results.save(Received(np.ones(1), quick, None))
        overtaken.set()
    assert sorted(path.stem for path in tmp_path.iterdir()) == [slow, quick]
