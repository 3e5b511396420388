import pytest

from hgdist.cluster.local import local_cluster


@pytest.fixture(scope="module")
def client():
    """Two worker processes, as the current Dask client."""
    with local_cluster(2) as client:
        yield client
