"""codedcast beside its peers, on the same work: `python -m benchmarks [NAME]…`."""

import os

# OpenBLAS reads these as it loads, and they would hold it to an older processor's kernels.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
