import pytest

from krkn_plugins.model.errors import InputError
from krkn_plugins.registry import logins
from tests.command import krkn_plugins


@pytest.mark.parametrize(
    "arguments",
    [
        ("compare", "/dev/zero", "/dev/zero"),
        ("validate", "/dev/zero"),
        ("convert", "/dev/zero"),
        ("status", "-n", "shop", "--kubeconfig", "/dev/zero"),
    ],
)
def test_an_endless_file_is_refused(arguments):
    assert "/dev/zero: is larger than the limit" in krkn_plugins(*arguments).ends(2).output


def test_an_endless_file_of_logins_is_refused(monkeypatch):
    monkeypatch.setenv("REGISTRY_AUTH_FILE", "/dev/zero")
    with pytest.raises(InputError, match="larger than the limit"):
        logins.stored_login("registry.invalid")
