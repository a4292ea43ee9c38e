import pytest
import yaml

from krkn_plugins.cluster.access import connect
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.options import Access


def kubeconfig(folder, name, user=None, **cluster):
    path = folder / name
    config = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.example.com", **cluster}}],
        "users": [{"name": name, "user": user or {"token": name}}],
    }
    path.write_text(yaml.safe_dump(config))
    return path


def test_the_first_file_names_the_context_as_in_kubectl(tmp_path):
    environment = {"KUBECONFIG": f"{tmp_path}/none:{kubeconfig(tmp_path, 'test')}:{kubeconfig(tmp_path, 'prod')}"}

    assert connect(Access(), environment).server == "https://test.example.com"
    assert connect(Access(context="prod"), environment).authorization() == "Bearer prod"


def test_a_token_file_is_read_again(tmp_path):
    connection = connect(Access(kubeconfig=str(kubeconfig(tmp_path, "a", {"tokenFile": "token"}))), {})

    for token in ("old", "new"):
        (tmp_path / "token").write_text(f"{token}\n")
        assert connection.authorization() == f"Bearer {token}"


def test_a_pod_does_not_fall_back_to_its_own_cluster(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        connect(Access(), {"KUBECONFIG": str(tmp_path / "none"), "KUBERNETES_SERVICE_HOST": "pod.example.com"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no current context"),
        ("token: 'hunter2", "not a valid"),
        ("hunter2", "not a valid"),
        ("current-context: a", "no context 'a'"),
    ],
)
def test_a_broken_kubeconfig_is_refused_without_quoting_it(tmp_path, content, message):
    (tmp_path / "config").write_text(content)

    with pytest.raises(InputError, match=message) as caught:
        connect(Access(kubeconfig=str(tmp_path / "config")), {})
    assert "hunter2" not in str(caught.value)


def test_no_server_is_not_localhost(tmp_path):
    with pytest.raises(InputError, match="gives no server"):
        connect(Access(kubeconfig=str(kubeconfig(tmp_path, "a", server=""))), {})
