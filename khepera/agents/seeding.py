"""Makes a user's code follow the seed when it draws from `np.random` or `random`, and not from `Agent.random`."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

Job = TypeVar("Job", bound=Callable[..., Any])


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """The caller's own random numbers go on afterwards from where they were."""
    pythons, numpys = random.getstate(), np.random.get_state(legacy=False)
    random.seed(int(seed))
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)


def follows_seed(job: Job) -> Job:
    """For a function whose keyword `seed` is 0 by default."""

    @functools.wraps(job)
    def seeded_job(*arguments: Any, **options: Any) -> Any:
        with seeded(options.get("seed", 0)):
            return job(*arguments, **options)

    return cast(Job, seeded_job)
