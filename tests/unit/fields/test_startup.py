"""What a fresh process imports, compiles and caches."""

import os
import subprocess
import sys

MIX = """
import sys
import numpy as np
from codedcast.fields import field_of, parse_field

for name in sys.argv[1:]:
    field = parse_field(name)
    vectors = field.vector([[3] * 999, [0] * 999])
    assert field_of(vectors) is None
    assert (field.combine(field.weights([[2, 1]]), vectors) == 6).all()
print("imported:", *sorted({"galois", "numba", "scipy"} & set(sys.modules)))
"""


def mix_in_new_process(*fields, **environment):
    command = [sys.executable, "-W", "error", "-c", MIX, *fields]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_floats_import_only_numpy():
    assert mix_in_new_process("real") == "imported:\n"


def test_common_fields_need_no_galois_and_no_vector_extensions(tmp_path):
    fields = "int", "GF(2^8, 0x11B)", "GF(2^16)"
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        mix_in_new_process(*fields, NUMBA_DEBUG_CACHE="1", **settings) for _ in range(2)
    )
    assert "galois" not in first.splitlines()[-1]
    assert len(list(tmp_path.rglob("*_16_*.nbc"))) == first.count("data saved") == 3
    assert (second.count("data loaded"), second.count("data saved")) == (3, 0)


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    output = mix_in_new_process(
        "GF(256)",
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
        NUMBA_DEBUG_CACHE="1",
    )
    assert output.startswith("imported: numba")


def test_numba_still_has_the_private_names_that_the_kernels_use():
    from llvmlite import binding, ir

    from codedcast.fields.kernels import processor

    assert {feature[0] for feature in processor.cpu_features()} <= {"+", "-"}
    module, number = ir.Module(), ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [number]), "repeat")
    builder = ir.IRBuilder(function.append_basic_block())
    source, target = (processor.stack_variable(builder, number(it)) for it in (1, 0))
    with processor.counted_loop(builder, function.args[0]):
        processor.copy_memory(builder, target, source, number(1), 8)
    builder.ret_void()
    binding.parse_assembly(str(module)).verify()
