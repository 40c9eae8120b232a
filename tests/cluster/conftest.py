import pytest

from cerlab import cluster


@pytest.fixture(scope="package")
def two_workers():
    with cluster.local(2) as client:
        yield client


@pytest.fixture
def client(two_workers):
    two_workers.wait_for_workers(2, timeout=120)
    return two_workers
