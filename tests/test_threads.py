import os
import subprocess
import sys

# Long and wide enough for BLAS to share out its sums, if any went through it.
TRAIN = """
import dataclasses, hashlib, sys
import numpy as np
import khepera, learning

log = khepera.load_log(sys.argv[1])
longer = {name: np.concatenate([part] * 8) for name, part in vars(log).items() if isinstance(part, np.ndarray)}
no_map = khepera.load_settings({"places": {"learn": False}})
print(khepera.train(log).fingerprint, khepera.train(dataclasses.replace(log, **longer), settings=no_map).fingerprint)
print(hashlib.sha256(learning.train_map(np.random.default_rng(0).random((3000, 300)), 6, 6).templates).hexdigest())
"""


def test_the_number_of_threads_changes_no_result(log):
    def trained(threads):
        limits = {f"{library}_NUM_THREADS": threads for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
        return subprocess.check_output([sys.executable, "-c", TRAIN, log], env=os.environ | limits)

    assert trained("1") == trained("2")
