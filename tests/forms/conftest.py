from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def ops(load, request):
    """The ops of the source that is named like the test's file."""
    path = Path(request.module.__file__)
    return load(path.with_name(path.stem.removeprefix("test_") + ".cc"))
