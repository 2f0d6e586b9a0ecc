import json

import pytest

from codedcast.errors import InputError
from codedcast.transport.accounts import Accounts
from codedcast.transport.amqp import Broker
from tests.support.processes import cli


def add(folder, role, login, address="amqp://here"):
    accounts = Accounts(folder)
    path = accounts.add(role, login, address)
    accounts.save()
    return path


def password_in(path):
    return Broker(path.read_text()).parameters.credentials.password


def test_passwords_are_private_and_outlast_a_new_address(tmp_path):
    folder = tmp_path / "accounts"
    ana, bo = add(folder, "user", "ana"), add(folder, "client", "bo")
    password = password_in(ana)
    assert password != password_in(bo)
    assert add(folder, "user", "ana", "amqps://there:1/v") == ana
    assert ana.read_text() == f"amqps://ana:{password}@there:1/v\n"
    assert [path for path in (folder, *folder.iterdir()) if path.stat().st_mode & 0o077] == []
    definitions = (folder / "definitions.json").read_text()
    assert password not in definitions
    assert {it["vhost"] for it in json.loads(definitions)["permissions"]} == {"/", "v"}


@pytest.mark.parametrize("login", ["../../x", "a:b@c/d?e#f", "Zoë", "-x", ".*", "a%41"])
def test_a_name_stays_text(tmp_path, login):
    path = add(tmp_path, "user", login)
    assert path.parent == tmp_path
    assert Broker(path.read_text()).login == login
    assert add(tmp_path, "user", login) == path


@pytest.mark.parametrize(
    ("role", "login", "address", "cause"),
    [
        ("master", "a@", "amqp://here", "taken by a user"),
        ("user", "a_40", "amqp://here", "too like"),
        ("user", "A@", "amqp://here", "too like"),
        ("admin", "b", "amqp://here", "a role is one of"),
        ("user", "", "amqp://here", "1 to 180 characters"),
        ("user", "b", "http://here", "must look like"),
        ("user", "b", "amqp://me:hidden@here", "with no login"),
    ],
)
def test_bad_input_is_refused(tmp_path, role, login, address, cause):
    add(tmp_path, "user", "a@")
    with pytest.raises(InputError, match=cause) as refusal:
        add(tmp_path, role, login, address)
    assert "hidden" not in str(refusal.value)


def test_a_damaged_file_is_named_and_not_replaced(tmp_path):
    (tmp_path / "user.ana.url").write_text("amqp://ana:hid/den@here")
    error = cli("accounts", tmp_path, "user:ana", status=2).stderr
    assert "user.ana.url" in error
    assert "hid" not in error


def test_the_command_adds_and_removes(tmp_path):
    printed = cli("accounts", tmp_path, "user:ana", "client:bo").stdout.split()
    assert printed == [str(tmp_path / "user.ana.url"), str(tmp_path / "client.bo.url")]
    cli("accounts", tmp_path, "--remove", "ana")
    assert {path.name for path in tmp_path.iterdir()} == {"client.bo.url", "definitions.json"}
    users = json.loads((tmp_path / "definitions.json").read_text())["users"]
    assert [user["name"] for user in users] == ["bo"]
