"""cosign's key signatures, in the `.sig` tags that Krkn's clients know.

cosign makes them. They are checked here, so that an image needs no cosign and a pull secret serves as the login.
"""

import json
import subprocess
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from krkn_plugins.base.files import read_at_most
from krkn_plugins.model.errors import ChaosError, InputError, NotInRegistry
from krkn_plugins.registry.client import RegistryClient
from krkn_plugins.registry.reference import Reference

_SIGNATURE_ANNOTATION = "dev.cosignproject.cosign/signature"
_PEM_IN_BASE64 = "LS0tLS1CRUdJTi"
_MOST_SIGNATURES = 100
_OFFLINE = ("--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false")


class PublicKey:
    def __init__(self, given: str) -> None:
        """From a path or, as Krkn's clients pass a file, its content in base64."""
        try:
            pem = b64decode(given) if given.startswith(_PEM_IN_BASE64) else read_at_most(Path(given), mebibytes=1)
            key = load_pem_public_key(pem)
        except OSError as error:
            raise InputError(f"the verify key cannot be read: {error.strerror}") from None
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePublicKey | rsa.RSAPublicKey):
            raise InputError("the verify key should be an ECDSA or RSA public key in PEM, such as cosign.pub")
        self._key = key

    def require_signature(self, client: RegistryClient, image: Reference) -> None:
        """`image` is pinned. A signature that names a tag vouches for that tag alone."""
        tags = list(self._signed_tags(client, image))
        if not tags:
            raise ChaosError(f"refused: the verify key has not signed {image}; sign with `images build --sign-key`")
        if image.tag and None not in tags and image.tag not in tags:
            raise ChaosError(f"refused: {image} was signed as {tags[0]}, and has been re-tagged")

    def _signed_tags(self, client: RegistryClient, image: Reference) -> Iterator[str | None]:
        attached = replace(image, tag=f"{image.digest}.sig".replace(":", "-"), digest=None)
        try:
            layers = client.layer_annotations(attached)
        except NotInRegistry:
            return
        for digest, annotations in layers[-_MOST_SIGNATURES:]:
            payload = client.blob(attached, digest)
            with suppress(InvalidSignature, ValueError, KeyError, TypeError):
                self._verify(b64decode(annotations[_SIGNATURE_ANNOTATION]), payload)
                claims = json.loads(payload)
                if claims["critical"]["image"]["docker-manifest-digest"] == image.digest:
                    yield (claims.get("optional") or {}).get("tag")

    def _verify(self, signature: bytes, payload: bytes) -> None:
        if isinstance(self._key, rsa.RSAPublicKey):
            self._key.verify(signature, payload, padding.PKCS1v15(), SHA256())
        else:
            self._key.verify(signature, payload, ec.ECDSA(SHA256()))


def check_signing_key(key: Path) -> None:
    """So that a missing cosign or a wrong password shows before anything is pushed."""
    _cosign(f"open {key}", "public-key", f"--key={key}")


def sign(image: Reference, key: Path, plain_http: bool) -> None:
    flags = (f"--key={key}", f"--annotations=tag={image.tag}", f"--allow-http-registry={plain_http}", *_OFFLINE)
    _cosign(f"sign {image}", "sign", "--yes", *flags, f"{image.name}@{image.digest}")


def _cosign(doing: str, *arguments: str) -> None:
    try:
        done = subprocess.run(
            ["cosign", *arguments], input="", capture_output=True, text=True, errors="replace", timeout=120, check=False
        )
    except FileNotFoundError:
        raise InputError("signing needs cosign 3 on PATH") from None
    except subprocess.TimeoutExpired:
        raise ChaosError(f"cannot {doing}: cosign did not end within 2m") from None
    if done.returncode:
        hint = "; is COSIGN_PASSWORD right?" * ("decrypt" in done.stderr)
        raise ChaosError(f"cannot {doing}: {done.stderr.strip().rpartition(chr(10))[2]}{hint}")
