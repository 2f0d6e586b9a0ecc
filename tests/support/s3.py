"""A real S3-compatible server on loopback: SeaweedFS, whose program is `weed`."""

import contextlib
import json
import shutil
import subprocess

import pytest

from tests.support.waiting import free_port, wait_for

_KEY, _SECRET = "tester", "not-a-secret"
_PARTS = "master", "volume", "filer", "s3"


@contextlib.contextmanager
def s3_server(folder):
    """Gives a client with the bucket "data", and the variables that point fsspec at the server."""
    s3fs = pytest.importorskip("s3fs", reason="s3:// URLs need s3fs")
    if not (weed := shutil.which("weed")):
        pytest.skip("SeaweedFS's `weed` is not on PATH; conda-forge's seaweedfs has it")
    account = {"credentials": [{"accessKey": _KEY, "secretKey": _SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{"name": _KEY} | account]}))
    ports = {f"{part}.port{kind}": free_port() for part in _PARTS for kind in ("", ".grpc")}
    command = [
        *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=0"),
        *("-s3", f"-s3.config={folder / 's3.json'}", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    # With credentials and a region, the client has no reason to ask a cloud's metadata service.
    variables = {
        "AWS_ACCESS_KEY_ID": _KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET,
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    log = folder / "weed.log"
    with log.open("wb") as file, pytest.MonkeyPatch.context() as patch:
        server = subprocess.Popen(command, stdout=file, stderr=file, cwd=folder)
        try:
            for name, value in variables.items():
                patch.setenv(name, value)

            def is_up():
                assert server.poll() is None, log.read_text()
                return "Start Seaweed S3 API Server" in log.read_text()

            wait_for(is_up, "SeaweedFS")
            client = s3fs.S3FileSystem(key=_KEY, secret=_SECRET, endpoint_url=endpoint)
            client.mkdir("data")
            yield client, variables
        finally:
            server.kill()
            server.wait()
