"""The option `pytest --ferrule-check`. Every run of pytest loads this, so it stands apart."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    text = "Examines the FFI calls that the tests make with ferrule.check."
    parser.addoption("--ferrule-check", action="store_true", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> None:
    # No earlier, as a module of tests may set JAX's environment before it imports JAX.
    if session.config.getoption("ferrule_check"):
        from ferrule._check.suite import Suite

        session.config.pluginmanager.register(Suite())
