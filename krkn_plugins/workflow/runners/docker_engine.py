"""The connection to a Docker engine, and its errors as one line."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import docker
from docker.errors import APIError, DockerException
from requests import RequestException
from urllib3.exceptions import HTTPError

from krkn_plugins.model.errors import ChaosError
from krkn_plugins.registry.logins import stored_login
from krkn_plugins.registry.reference import Reference


@contextmanager
def docker_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise ChaosError(f"cannot {doing}: {error.explanation or error}") from None
    except (DockerException, RequestException, HTTPError) as error:
        raise ChaosError(f"cannot {doing}: {error}") from None


def connect_docker() -> docker.DockerClient:
    with docker_errors("reach a Docker engine (is it running, and is DOCKER_HOST right?)"):
        return docker.from_env(max_pool_size=64)


def login_for(image: str) -> dict[str, str] | None:
    """None leaves it to the SDK, which knows only Docker's own."""
    with suppress(ValueError):
        reference = Reference.parse(image)
        return stored_login(reference.registry, repository=reference.path) or None
    return None
