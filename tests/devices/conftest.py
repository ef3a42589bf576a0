import functools

import pytest

from tests import support
from tests.sidecar.process import serve


@pytest.fixture(scope="module")
def sidecar():
    """Shared by a file's tests, so each of them uses names of its own."""
    with serve(settings='[live]\nidle = "off"\n') as served:
        yield served


@pytest.fixture
def command(capsys):
    return functools.partial(support.command, capsys)
