"""Every build of the kernels, on every machine, gives the same bits.

`make test` runs this with bounds checks and for lesser processors, beside the default build in another
process. On another system, WEALD_EXPECTED_DIGESTS names what `tests/digests.py` printed on x86-64 Linux.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import digests
import pytest


@pytest.fixture(scope="module")
def expected():
    if path := os.environ.get("WEALD_EXPECTED_DIGESTS"):
        return json.loads(Path(path).read_text())
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WEALD_")}
    # Another BLAS, and NumPy's plainest exp and log, as on another machine.
    environment |= {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4"}
    return json.loads(subprocess.check_output([sys.executable, digests.__file__], env=environment))


@pytest.mark.parametrize("name", digests.CASES)
def test_trees_and_predictions_have_the_bits_of_the_default_build(expected, name):
    assert digests.digest_of(name) == expected[name]
