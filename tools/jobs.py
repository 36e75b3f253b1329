"""Running a study on many cases, and the files that they leave."""

import os
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

SCRATCH = "KHEPERA_TOOLS_SCRATCH"  # a variable of the environment, so that the workers share the folder
processes: int | None = None


def new_file() -> Path:
    """A free name in a folder that is deleted when the tool ends."""
    return Path(os.environ[SCRATCH], uuid.uuid4().hex)


def gather(study: Callable[[Any], dict], cases: Iterable) -> dict[Any, list]:
    """The study gives results by label. This gives each label's results, in the order of the cases."""
    results = defaultdict(list)
    with ProcessPoolExecutor(processes) as pool:
        for labelled in pool.map(study, cases):
            for label, result in labelled.items():
                results[label].append(result)
    return dict(results)
