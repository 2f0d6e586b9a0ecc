"""Run `codedcast accounts` on the Secret called accounts, before each start of the broker.

The first run makes the passwords, so none has to exist outside the cluster.
"""

import base64
import json
import ssl
import subprocess
import sys
from http import HTTPStatus
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

NAME = "accounts"
FOLDER, IDENTITY = Path("/accounts"), Path("/identity")


def call(method: str, query: str = "", body: object = None) -> bytes:
    namespace = (IDENTITY / "namespace").read_text()
    request = Request(
        f"https://kubernetes.default.svc/api/v1/namespaces/{namespace}/secrets/{NAME}{query}",
        json.dumps(body).encode() if body else None,
        {
            "Authorization": f"Bearer {(IDENTITY / 'token').read_text()}",
            "Content-Type": "application/apply-patch+yaml",
        },
        method=method,
    )
    context = ssl.create_default_context(cafile=IDENTITY / "ca.crt")
    with urlopen(request, context=context, timeout=30) as response:
        return bytes(response.read())


def main() -> None:
    metadata = {"name": NAME}
    try:
        stored = json.loads(call("GET"))
    except HTTPError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise
    else:
        # A change that comes in between is then a conflict, and is not lost.
        metadata["resourceVersion"] = stored["metadata"]["resourceVersion"]
        for name, value in stored.get("data", {}).items():
            (FOLDER / name).write_bytes(base64.b64decode(value))
    subprocess.run(["codedcast", "accounts", FOLDER, "--create-vhost", *sys.argv[1:]], check=True)
    data = {path.name: base64.b64encode(path.read_bytes()).decode() for path in FOLDER.iterdir()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
    # Unlike a plain create, a server-side apply can be allowed for one name only.
    call("PATCH", "?fieldManager=codedcast&force=true", secret)
    for path in FOLDER.glob("*.url"):
        path.unlink()  # The broker needs only the hashes.


if __name__ == "__main__":
    main()
