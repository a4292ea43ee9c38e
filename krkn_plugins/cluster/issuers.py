"""What issues a kubeconfig's credentials. Each answers in the form of an ExecCredential's `status`."""

import json
import os
import subprocess
import sys
from base64 import b64decode, urlsafe_b64decode
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import urllib3

from krkn_plugins.base import clock
from krkn_plugins.cluster.connection import Connection
from krkn_plugins.model.errors import InputError
from krkn_plugins.model.objects import Json

ISSUING_SECONDS = 120
_EXEC_EXTENSION = "client.authentication.k8s.io/exec"
_WITHOUT_PLUGIN = "where it cannot run, as in an image, use a token: see docs/guides/containers-and-ci.md"
_SPARE_SECONDS = 10


def run_plugin(settings: Json, cluster: Json, extensions: list[Json], folder: Path) -> Json:
    """A user's `exec`."""
    if missing := [key for key in ("command", "apiVersion") if not settings.get(key)]:
        raise InputError(f"the kubeconfig gives it no {missing[0]}")
    version, is_interactive = settings["apiVersion"], sys.stdout.isatty()
    spec: Json = {"interactive": is_interactive}
    if settings.get("provideClusterInfo"):
        spec["cluster"] = dict(cluster)
        for each in extensions:
            if each["name"] == _EXEC_EXTENSION:
                spec["cluster"]["config"] = each["extension"]
    variables = {each["name"]: str(each["value"]) for each in settings.get("env") or ()}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
    answer = _answer_of([settings["command"], *(settings.get("args") or ())], folder, variables, is_interactive)
    if answer.get("apiVersion") != version:
        raise InputError(f"its answer does not have the apiVersion {version}, which the kubeconfig asks for")
    return dict(answer.get("status") or {})


class AuthProvider:
    """A user's `auth-provider`. The token in the file is used while it lasts, and the file is never written."""

    def __init__(self, settings: Json, folder: Path) -> None:
        self._name, self._config, self._folder = settings["name"], dict(settings.get("config") or {}), folder

    def issue(self) -> Json:
        if self._name == "oidc":
            if _has_ended(_expiry_of(self._config.get("id-token"))):
                self._refresh_oidc()
            token = self._config["id-token"]
            return {"token": token, "expirationTimestamp": _expiry_of(token)}
        if self._name == "gcp" and self._config.get("cmd-path"):
            if not self._config.get("access-token") or _has_ended(self._config.get("expiry")):
                self._refresh_gcp()
            return {"token": self._config["access-token"], "expirationTimestamp": self._config.get("expiry")}
        return {"token": self._config.get("access-token")}

    def _refresh_gcp(self) -> None:
        path, arguments = self._config["cmd-path"], self._config.get("cmd-args")
        command = [path, *arguments.split()] if arguments else path.split()
        credential = _answer_of(command, self._folder, {}, is_interactive=False)["credential"]
        self._config |= {"access-token": credential["access_token"], "expiry": credential["token_expiry"]}

    def _refresh_oidc(self) -> None:
        config = self._config
        if missing := [key for key in ("idp-issuer-url", "client-id", "refresh-token") if not config.get(key)]:
            raise InputError(f"its id-token has expired, and it has no {missing[0]}; log in again")
        discovered = self._ask_issuer(f"{config['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration")
        form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
        granted = self._ask_issuer(discovered["token_endpoint"], form | {"client_id": config["client-id"]})
        config["id-token"] = granted["id_token"]
        config["refresh-token"] = granted.get("refresh_token") or config["refresh-token"]

    def _ask_issuer(self, url: str, form: dict[str, str] | None = None) -> Json:
        headers = {}
        if form:
            headers["Content-Type"] = "application/x-www-form-urlencoded"
            if secret := self._config.get("client-secret"):
                headers |= urllib3.make_headers(basic_auth=f"{self._config['client-id']}:{secret}")
        method, body = ("POST", urlencode(form)) if form else ("GET", None)
        with Connection(url, self._authority()).open_pool() as pool:
            answer = pool.request(method, url, body=body, headers=headers, timeout=ISSUING_SECONDS, retries=False)
        if answer.status != 200:
            raise InputError(f"its id-token has expired, and {url} answered {answer.status}; log in again")
        return dict(answer.json())

    def _authority(self) -> bytes | None:
        if encoded := self._config.get("idp-certificate-authority-data"):
            return b64decode(encoded)
        path: str | None = self._config.get("idp-certificate-authority")
        return (self._folder / path).read_bytes() if path else None


def _expiry_of(id_token: str | None) -> str | None:
    if not id_token:
        return datetime.fromtimestamp(0, UTC).isoformat()
    try:
        claims = json.loads(urlsafe_b64decode(id_token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        raise InputError("its id-token is not a JWT") from None
    return datetime.fromtimestamp(claims["exp"], UTC).isoformat() if "exp" in claims else None


def _has_ended(expiry: object) -> bool:
    """YAML reads a bare timestamp as a datetime."""
    return bool(expiry) and datetime.fromisoformat(str(expiry)).timestamp() < clock.now() + _SPARE_SECONDS


def _answer_of(command: list[str], folder: Path, variables: dict[str, str], is_interactive: bool) -> Json:
    """On a terminal, the program can show a prompt and read the reply."""
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdin=None if is_interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if is_interactive else subprocess.PIPE,
            timeout=ISSUING_SECONDS,
            check=False,
        )
    except OSError as error:
        raise InputError(f"it cannot be run: {error.strerror}; is it installed here? {_WITHOUT_PLUGIN}") from None
    except subprocess.TimeoutExpired:  # Its message would quote the arguments.
        raise InputError(f"it did not answer within {ISSUING_SECONDS}s") from None
    if done.returncode:
        raise InputError(f"it exited with {done.returncode}. {(done.stderr or b'').decode(errors='replace')}")
    try:
        return dict(json.loads(done.stdout))
    except (ValueError, TypeError):
        raise InputError("what it printed is not a JSON object") from None
