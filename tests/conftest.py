import gc
import os

import pytest
from helpers import on_tcp, record
from hypothesis import settings

import khepera

# Both cores have a worker already, so the commands that they start would gain nothing from threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
gc.set_threshold(50_000)  # as the command line does
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def log(tmp_path_factory):
    return record(tmp_path_factory.mktemp("shared") / "explore.log", 4500)


@pytest.fixture(scope="session")
def policy(log):
    path = log.with_name("lamp.policy")
    khepera.train(log, path)
    return path


@pytest.fixture
def server():
    with on_tcp() as serving:
        yield serving


@pytest.fixture
def short_report(monkeypatch):
    """For a test of what a report shows, and not of its scores."""
    monkeypatch.setattr("khepera.api.reporting._TRIALS", 20)
    monkeypatch.setattr("khepera.api.reporting._TRIPS", 4)
