"""The label-studio-sdk client, with its failures put into words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from heldout.errors import HeldoutError, InputError, require
from heldout.labelling.endpoints import fits_a_header, is_local, is_web_address
from heldout.labelling.server import Server

_TIMEOUT_SECONDS = 300


class ServerError(HeldoutError):
    """Label Studio could not be reached, or refused a request."""


@contextmanager
def connected(server: Server) -> Iterator[Any]:
    """An SDK client. Errors leave out their causes, whose requests hold the token."""
    sdk, httpx = require("label_studio_sdk", "label"), require("httpx", "label")
    api_error = require("label_studio_sdk.core.api_error", "label").ApiError
    if not is_web_address(server.url):
        raise InputError("LABEL_STUDIO_URL must look like http://localhost:8080, with no login.")
    if not fits_a_header(server.token):
        raise InputError("LABEL_STUDIO_API_KEY has characters that no token has. Copy it again.")
    with httpx.Client(timeout=_TIMEOUT_SECONDS, trust_env=not is_local(server.url)) as http:
        try:
            # No retries: the SDK would repeat an import that the server had already stored.
            yield sdk.LabelStudio(
                base_url=server.url,
                api_key=server.token,
                httpx_client=http,
                timeout=_TIMEOUT_SECONDS,
                max_retries=0,
            )
        except httpx.TimeoutException:
            raise ServerError(
                f"Label Studio at {server.url} took too long. Run the command again when it is "
                "idle: nothing is sent twice."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL):
            raise ServerError(
                f"Label Studio does not answer at {server.url}. Start it with "
                "`heldout label serve`, or check LABEL_STUDIO_URL."
            ) from None
        except api_error as error:
            raise ServerError(_refusal(server, error.status_code, error.body)) from None


def invitation(server: Server) -> str:
    """The link at which an annotator signs up."""
    with connected(server) as client:
        return f"{server.url}{client.organizations.invites.get_invite_link().invite_url}"


def _refusal(server: Server, status: int | None, body: Any) -> str:
    said = (body.get("validation_errors") or body.get("detail")) if isinstance(body, dict) else None
    detail = f"HTTP {status}" + (f": {said}" if said else "")
    detail = detail.replace(server.token, "<token>")[:300].rstrip(".")
    if status in (401, 403):
        return (
            f"Label Studio at {server.url} refused the token ({detail}). Set LABEL_STUDIO_API_KEY "
            "to a personal access token from its Account & Settings page."
        )
    if said is None and (status or 0) < 500:
        return f"{server.url} does not answer as Label Studio ({detail}). Check LABEL_STUDIO_URL."
    return f"Label Studio at {server.url} failed ({detail}). It is safe to run the command again."
