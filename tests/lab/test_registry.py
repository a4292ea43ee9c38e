import json
from base64 import b64encode
from hashlib import sha256

import pytest
import urllib3

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.reference import Reference
from tests.command import krkn_plugins
from tests.lab.copies import OCI, pointer, publish, put
from tests.lab.registry_front import RegistryFront
from tests.lab.space import REGISTRY

LOGIN = b64encode("sre:pässword".encode()).decode()


@pytest.fixture
def index(request):
    """An OCI index in the real registry, with an attestation before the image. Its path and digest."""
    path = f"oci/{sha256(request.node.name.encode()).hexdigest()[:8]}"
    root, entries = f"http://{REGISTRY}/v2/{path}", []
    for system in ("unknown", "linux"):
        manifest = publish(path, system, {"for": system})
        entries.append(pointer(manifest, f"{OCI}.manifest.v1+json", platform={"os": system, "architecture": "amd64"}))
    content = json.dumps({"schemaVersion": 2, "manifests": entries}).encode()
    put(f"{root}/manifests/all", content, f"{OCI}.index.v1+json")
    return path, pointer(content, "")["digest"]


def inspect(host, path, **settings):
    return RegistryClient(**settings).inspect(Reference.parse(f"{host}/{path}:all"))


def test_an_index_gives_its_own_digest_and_the_images_labels(index):
    facts = inspect(REGISTRY, index[0])

    assert (facts.digest, facts.labels) == (index[1], {"for": "linux"})


def test_tags_are_read_across_pages(index, registry_front):
    def first_page(request):
        link = {"Link": f'</v2/{index[0]}/tags/list?last=0>; rel="next"'}
        return "?" not in request.path and request.answer(200, b'{"tags": ["0"]}', link)

    registry_front.interfere = first_page

    assert sorted(RegistryClient().tags(Reference(registry_front.host, index[0]))) == ["0", "all", "linux", "unknown"]


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
def test_dockers_stored_login_is_used_and_not_sent_on(index, registry_front, scheme, tmp_path, monkeypatch):
    storage, leaked = RegistryFront(), []
    storage.interfere = lambda request: leaked.append(request.headers["Authorization"])

    def guard(request):
        sent = request.headers["Authorization"]
        if request.path.startswith("/token"):
            return request.answer(*(200, b'{"access_token": "granted"}') if sent == f"Basic {LOGIN}" else [401])
        if sent != {"Basic": f"Basic {LOGIN}", "Bearer": "Bearer granted"}[scheme]:
            challenge = f'{scheme} realm="http://{registry_front.host}/token",service="lab"'
            return request.answer(401, headers={"WWW-Authenticate": challenge})
        return "/blobs/" in request.path and request.answer(
            307, headers={"Location": f"http://{storage.host}{request.path}"}
        )

    registry_front.interfere = guard
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with pytest.raises(ChaosError, match=r"401.*docker login"):
        inspect(registry_front.host, index[0])
    (tmp_path / "config.json").write_text(json.dumps({"auths": {registry_front.host: {"auth": LOGIN}}}))

    assert inspect(registry_front.host, index[0]).labels == {"for": "linux"}
    assert leaked == [None]
    storage.shutdown()


@pytest.mark.parametrize(
    ("part", "body", "message"),
    [
        ("manifests", b"<html>", "not a JSON object"),
        ("blobs", b"{}", "does not have the digest"),
        ("manifests", b" " * 2**24, "8 MiB"),
    ],
    ids=["not JSON", "altered", "huge"],
)
def test_a_bad_answer_is_one_clear_line(index, registry_front, part, body, message):
    registry_front.interfere = lambda request: f"/{part}/" in request.path and request.answer(200, body)

    with pytest.raises(ChaosError, match=message):
        inspect(registry_front.host, index[0])


def test_several_platforms_become_one_index(index):
    images = {f"linux/{cpu}": publish(index[0], "built", {"for": cpu}) for cpu in ("amd64", "arm/v7")}
    digests = {platform: pointer(manifest, "")["digest"] for platform, manifest in images.items()}

    digest = RegistryClient().push_index(Reference(REGISTRY, index[0], "all"), digests)

    url, accept = f"http://{REGISTRY}/v2/{index[0]}/manifests/all", {"Accept": f"{OCI}.index.v1+json"}
    listed = urllib3.request("GET", url, headers=accept).json()["manifests"]
    assert {"/".join(each["platform"].values()): each["digest"] for each in listed} == digests
    assert inspect(REGISTRY, index[0]).digest == digest


def test_a_registry_without_schema_1_is_warned_of(repository, registry_front):
    def warnings():
        image = f"{repository.replace(REGISTRY, registry_front.host)}:dev-demo"
        return krkn_plugins("images", "verify", image).ends(0).output

    assert "0 warnings" in warnings()
    registry_front.accept_by_default = "application/vnd.docker.distribution.manifest.v2+json"
    assert "krknctl 0.12 and the Krkn operator crash" in warnings()
