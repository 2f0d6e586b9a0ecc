"""Libraries take a thread for every core, unless a process is told its share before they load."""


def thread_variables(threads: int) -> dict[str, str]:
    return {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
