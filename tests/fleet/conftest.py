import pytest

from cerlab.simulate.fleet import simulate


@pytest.fixture(scope="session")
def simulated():
    return simulate()
