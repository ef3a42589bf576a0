import pytest

from streameval.cli import main
from tests.sidecar.process import serve


@pytest.fixture(scope="module")
def sidecar():
    """Shared by a file's tests, so each of them uses names of its own."""
    with serve(settings='[live]\nidle = "off"\n') as served:
        yield served


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its status, output and errors."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return call
