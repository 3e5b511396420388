import os
from pathlib import Path

import pytest

# No test may reach a real cloud or a metadata address, whatever the developer's shell holds.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testkey",
    AWS_SECRET_ACCESS_KEY="testsecret123",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False",  # it can deadlock on Python 3.11
    ORT_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command that we start compiles every library again

from tests.support import missing, s3_server  # noqa: E402


@pytest.fixture(scope="session")
def data():
    """The folder of real, public test data."""
    folder = Path(os.environ.get("HGDIST_TEST_DATA", "/nonexistent"))
    if not folder.is_dir():
        missing("HGDIST_TEST_DATA does not name the folder of real test data")
    return folder.resolve()


@pytest.fixture(scope="session")
def shared_s3_server(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(shared_s3_server, monkeypatch):
    """The URL of a new bucket on loopback. This process and its children are pointed at it."""
    yield shared_s3_server.new_bucket(monkeypatch)
    shared_s3_server.forget_clients()
