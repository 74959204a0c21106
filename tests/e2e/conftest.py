import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness import Replay
from mock_server import Mock


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def replay(tmp_path, cleanup):
    return Replay(tmp_path, cleanup)


@pytest.fixture
def mock(cleanup):
    """Starts a scripted server: mock(handler)."""
    return lambda *args, **kwargs: cleanup.enter_context(Mock(*args, **kwargs))


@pytest.fixture
def data():
    folder = os.environ.get("REPLAY_TEST_DATA")
    if not folder:
        pytest.skip("needs the reference data: set REPLAY_TEST_DATA")
    return Path(folder).resolve()
