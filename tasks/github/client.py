"""Calls GitHub's API for one repository: signs in, waits out rate limits, and explains each failure.

Requests go through PyGithub's requester and not its objects, which make a hidden request for each field they lack.
"""

import functools
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from github import Auth, Github, GithubException
from github.Requester import Requester
from pydantic import BaseModel, TypeAdapter, ValidationError

from ownbench.schemas.errors import OwnbenchError, UsageError
from ownbench.tasks.github.credentials import APP_KEY, App, Credential, how_to_sign_in
from ownbench.tasks.github.hosts import GitHubRepo
from ownbench.tasks.github.rate_limits import Refusal
from ownbench.tasks.runtime.progress import wait

API_VERSION = "2022-11-28"  # later ones lack merge_commit_sha
PERMISSIONS = {"contents": "read", "issues": "read", "pull_requests": "read"}
TIMEOUT_SECONDS = 20
MAX_WAITS = 6
MAX_RETRIES = 2
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)


class NoAccessError(OwnbenchError):
    """Signals that GitHub does not let this user read the resource."""


class _WithId(BaseModel):
    id: int


class Client:
    """Sends REST and GraphQL requests about one repository. It is not thread-safe."""

    def __init__(self, hosted: GitHubRepo, credential: Credential | None) -> None:
        self.hosted = hosted
        self.credential = credential
        self.path = f"/repos/{hosted.full_name}"

    def repository_id(self) -> int:
        """Fetches the repository's id, which also checks the connection, the credential and the access."""
        if found := self.get(self.path, _WithId):
            return found.id
        raise self._not_found_error()

    def token(self) -> str | None:
        """Returns a token that is valid now. A GitHub App's token lasts only an hour."""
        auth = self._requester.auth
        return self._with_retries(lambda: auth.token) if auth else None

    def get[T](self, path: str, response_type: type[T], **parameters: str | int) -> T | None:
        """Fetches a REST resource. Returns None if it does not exist or is hidden from this user."""
        return self._get(self._requester, path, response_type, parameters)

    def query[T](self, text: str, response_type: type[T], **variables: object) -> T:
        """Runs a GraphQL query and returns the whole response, which may contain both data and errors."""
        requester = self._requester

        def request() -> Any:
            body = {"query": text, "variables": variables}
            headers, response = requester.requestJsonAndCheck("POST", requester.graphql_url, input=body)
            if isinstance(response, dict) and "errors" in response:
                error = GithubException(HTTPStatus.OK, response, headers)
                if _refusal(error).is_rate_limit or not response.get("data"):
                    raise error
            return response

        return self._read(response_type, self._with_retries(request))

    @functools.cached_property
    def _requester(self) -> Requester:
        if isinstance(self.credential, App):
            return self._connect(self._installation(self.credential))
        return self._connect(Auth.Token(self.credential.secret) if self.credential else None)

    def _installation(self, app: App) -> Auth.Auth:
        auth = Auth.AppAuth(app.id, app.private_key)
        try:
            auth.create_jwt()
        except Exception:  # the libraries that sign raise many kinds
            raise UsageError(f"{APP_KEY} is not an RSA private key.", "generate one in the App's settings") from None
        if found := self._get(self._connect(auth), f"{self.path}/installation", _WithId, {}):
            return auth.get_installation_auth(found.id, PERMISSIONS)
        raise self._not_found_error()

    def _connect(self, auth: Auth.Auth | None) -> Requester:
        # PyGithub's own waits cannot be seen or stopped, and miss some limits.
        return Github(
            auth=auth,
            base_url=self.hosted.host.api,
            user_agent="ownbench",
            api_version=API_VERSION,
            timeout=TIMEOUT_SECONDS,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def _get[T](
        self, requester: Requester, path: str, response_type: type[T], parameters: dict[str, str | int]
    ) -> T | None:
        def request() -> T | None:
            try:
                return self._read(response_type, requester.requestJsonAndCheck("GET", path, parameters)[1])
            except GithubException as error:
                if error.status in _ABSENT:
                    return None
                raise

        return self._with_retries(request)

    def _read[T](self, response_type: type[T], response: object) -> T:
        try:
            return TypeAdapter(response_type).validate_python(response)
        except ValidationError as error:
            raise self._not_github_error() from error

    def _with_retries[T](self, request: Callable[[], T]) -> T:
        name, waits, retries = self.hosted.host.name, 0, 0
        while True:
            try:
                return request()
            except GithubException as error:
                refusal = _refusal(error)
                if refusal.is_rate_limit and waits < MAX_WAITS:
                    hint = "" if self.credential else " (signing in raises the limit)"
                    wait(f"Waiting out the rate limit of {name}{hint}", refusal.seconds_to_wait(waits))
                    waits += 1
                    continue
                if refusal.status < HTTPStatus.INTERNAL_SERVER_ERROR or retries == MAX_RETRIES:
                    raise self._explain(refusal) from error
            except OSError as error:
                if retries == MAX_RETRIES:
                    raise self._connection_error(error) from error
            except (RuntimeError, ValueError) as error:  # a redirect to another host, or broken JSON
                raise self._not_github_error() from error
            retries += 1
            wait(f"{name} did not answer; trying again", retries)

    def _explain(self, refusal: Refusal) -> OwnbenchError:
        host, message = self.hosted.host, refusal.message.rstrip(".")[:300] or f"HTTP {refusal.status}"
        later = "run the same command again later; what was fetched is kept"
        if refusal.is_rate_limit:
            return OwnbenchError(f"the rate limit of {host.name} still holds after {MAX_WAITS} waits.", later)
        if refusal.status >= HTTPStatus.INTERNAL_SERVER_ERROR or refusal.status == HTTPStatus.OK:
            return OwnbenchError(f"{host.name} failed to answer: {message}.", later)
        if self.credential is None:
            return NoAccessError(f"{host.name} requires you to sign in: {message}.", how_to_sign_in(host))
        if refusal.status == HTTPStatus.UNAUTHORIZED:
            return OwnbenchError(
                f"{host.name} refuses {self.credential.description}: {message}.", self.credential.renewal
            )
        fix = "give it read access to the repository's contents, issues and pull requests"
        if "x-github-sso" in refusal.headers:
            fix = "authorise it for the organisation's single sign-on, in the token's settings"
        return NoAccessError(f"{self.credential.description} may not read {self.hosted}: {message}.", fix)

    def _not_found_error(self) -> OwnbenchError:
        if self.credential is None:
            who, remedy = "without signing in", how_to_sign_in(self.hosted.host)
        else:
            who = f"with {self.credential.description}"
            remedy = "install the App on it" if isinstance(self.credential, App) else "give the token access to it"
        return UsageError(
            f"there is no repository {self.hosted} that can be seen {who}.",
            f"check the name (a folder must exist to be read as one, and GH_HOST names another host); "
            f"if the repository is private, {remedy}",
        )

    def _connection_error(self, error: BaseException) -> OwnbenchError:
        while cause := error.__cause__ or error.__context__:
            error = cause
        return OwnbenchError(
            f"there is no connection to {self.hosted.host.api}: {str(error).rstrip('.')}.",
            "check the network, HTTPS_PROXY and, for a private certificate authority, REQUESTS_CA_BUNDLE; then run "
            "the same command again: what was fetched is kept",
        )

    def _not_github_error(self) -> OwnbenchError:
        return OwnbenchError(
            f"{self.hosted.host.api} does not answer as GitHub's API does.",
            "check GH_HOST and GITHUB_API_URL; on GitHub Enterprise Server GITHUB_API_URL ends in /api/v3",
        )


def _refusal(error: GithubException) -> Refusal:
    response = error.data if isinstance(error.data, dict) else {}
    parts = [response, *(part for part in response.get("errors") or () if isinstance(part, dict))]
    words = (str(part[key]) for part in parts for key in ("type", "message") if key in part)
    return Refusal(error.status, error.headers or {}, " ".join(words))
