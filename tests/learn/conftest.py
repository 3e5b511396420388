import dask
import pytest


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    with dask.config.set(scheduler="sync"):
        yield
