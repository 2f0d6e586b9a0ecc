"""The make targets and scripts that need no containers."""

import contextlib
import ssl
import sys

import pytest

from tests.deploy.tools import ROOT, run

CERTIFICATE = ROOT / "docker/certificate"


def fake_python(path, version):
    """A Python that claims a version, and whose `-m venv` leaves an environment with a pip."""
    path.write_text(f"""#!/bin/sh
[ "$1" = -c ] && exec {sys.executable} -c "import sys; sys.version_info = {version}; $2"
for venv; do :; done
mkdir -p "$venv/bin" && ln -s /usr/bin/true "$venv/bin/pip" && ln -s "$0" "$venv/bin/python"
""")
    path.chmod(0o755)
    return path


def test_make_demo_says_that_python_is_too_old_and_leaves_nothing(tmp_path):
    old, venv = fake_python(tmp_path / "old", (3, 9)), tmp_path / "venv"
    failure = run("make", "demo", f"PYTHON={old}", f"VENV={venv}", status=2)
    assert "needs Python 3.11 or later" in failure.stderr
    assert not venv.exists()


def test_make_passes_over_an_old_python(tmp_path):
    old, new = fake_python(tmp_path / "old", (3, 9)), fake_python(tmp_path / "new", (3, 12))
    venv = tmp_path / "venv"
    run("make", venv / ".uv", f"PYTHON={old} absent {new}", f"VENV={venv}")
    assert (venv / "bin/python").readlink() == new


def shake_hands(folder, authority, host):
    """As strictly as Python 3.13 and later do by default."""
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    client = ssl.create_default_context(cadata=authority)
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.wrap_bio(down, up, server_hostname=host), server.wrap_bio(up, down, True)
    for end in ends * 2:
        with contextlib.suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return ends[0].getpeercert()


def test_a_certificate_follows_its_hosts_and_keeps_its_authority(tmp_path):
    run(CERTIFICATE, tmp_path, "mq.example")
    authority = (tmp_path / "ca.crt").read_text()
    first = shake_hands(tmp_path, authority, "mq.example")
    run(CERTIFICATE, tmp_path, "mq.example")
    assert shake_hands(tmp_path, authority, "mq.example") == first
    run(CERTIFICATE, tmp_path, "192.0.2.1")
    assert shake_hands(tmp_path, authority, "192.0.2.1") != first
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tmp_path, authority, "mq.example")
    assert [path for path in tmp_path.iterdir() if path.stat().st_mode & 0o077] == []


@pytest.mark.parametrize("host", ["a,DNS:b", "mq.example:5671", "-x", "a\nb", ""])
def test_a_host_that_is_no_name_is_refused(tmp_path, host):
    assert "must be a host name" in run(CERTIFICATE, tmp_path, host, status=2).stderr
    assert not list(tmp_path.iterdir())
