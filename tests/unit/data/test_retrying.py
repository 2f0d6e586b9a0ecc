import ast
import io

import numpy as np
import pytest

from codedcast.data.folders import file_value
from codedcast.data.reading import read_array
from codedcast.data.values import arrays


@pytest.mark.parametrize("source", ["dataset", "folder", "blob"])
def test_an_array_is_read_although_the_parser_loses_a_race(source, tmp_path, monkeypatch):
    array, saved, parse = np.arange(6).reshape(2, 3), io.BytesIO(), ast.literal_eval
    np.save(saved, array)
    (tmp_path / "a.npy").write_bytes(saved.getvalue())
    faults = [SystemError("AST constructor recursion depth mismatch")]

    def racing(text):
        if faults:
            raise faults.pop()
        return parse(text)

    arrays._parse_form.cache_clear()
    monkeypatch.setattr(ast, "literal_eval", racing)
    read = {
        "dataset": lambda: file_value("a.npy", saved.getvalue()),
        "folder": lambda: read_array(tmp_path / "a.npy"),
        "blob": lambda: arrays.from_form(arrays.form_of(array), array.tobytes()),
    }
    assert read[source]().tolist() == array.tolist()
    assert not faults
