"""Images put straight into the lab's registry, with no build."""

import json
from hashlib import sha256

import urllib3

from tests.lab.space import REGISTRY

OCI = "application/vnd.oci.image"
_DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


def pointer(content, media_type, **more):
    return {"mediaType": media_type, "digest": f"sha256:{sha256(content).hexdigest()}", "size": len(content), **more}


def put(url, content, media_type):
    assert urllib3.request("PUT", url, body=content, headers={"Content-Type": media_type}).status == 201


def publish(path, tag, labels):
    """An image of labels alone. Returns its manifest."""
    root, config = f"http://{REGISTRY}/v2/{path}", json.dumps({"config": {"Labels": labels}}).encode()
    described = pointer(config, f"{OCI}.config.v1+json")
    upload = urllib3.request("POST", f"{root}/blobs/uploads/").headers["Location"]
    put(f"{upload}&digest={described['digest']}", config, "application/octet-stream")
    manifest = json.dumps(
        {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", "config": described, "layers": []}
    ).encode()
    put(f"{root}/manifests/{tag}", manifest, f"{OCI}.manifest.v1+json")
    return manifest


def copy(source, target):
    """Both are PATH:TAG. Returns the digest."""
    (path, tag), (new_path, new_tag) = source.split(":"), target.split(":")
    url = f"http://{REGISTRY}/v2/{path}/manifests/{tag}"
    content = urllib3.request("GET", url, headers={"Accept": _DOCKER_MANIFEST}).data
    manifest = json.loads(content)
    for blob in (manifest["config"], *manifest["layers"]):
        urllib3.request("POST", f"http://{REGISTRY}/v2/{new_path}/blobs/uploads/?mount={blob['digest']}&from={path}")
    put(f"http://{REGISTRY}/v2/{new_path}/manifests/{new_tag}", content, _DOCKER_MANIFEST)
    return pointer(content, "")["digest"]
