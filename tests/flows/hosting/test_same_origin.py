"""Tests that the temporary Prefect server refuses other sites. test_deployment.py tests `serve` with a browser."""

import uuid

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

pytestmark = pytest.mark.slow


def create_flow(url, headers):
    """Tries to create a flow, and returns the HTTP status and whether the flow exists afterwards."""
    name = uuid.uuid4().hex
    status = httpx.post(f"{url}/flows/", json={"name": name}, headers=headers).status_code
    return status, httpx.get(f"{url}/flows/name/{name}").is_success


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.invalid"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"host": "example.invalid:{port}"},
        {"host": "example.invalid:{port}", "origin": "http://example.invalid:{port}"},
        {"host": "localhost.example.invalid"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"},
    ],
    ids=str,
)
def test_a_request_from_another_site_is_refused(prefect_url, headers):
    headers = {name: value.format(port=httpx.URL(prefect_url).port) for name, value in headers.items()}
    assert create_flow(prefect_url, headers) == (403, False)
    assert httpx.get(f"{prefect_url}/admin/settings", headers=headers).status_code == 403


def test_programs_the_servers_own_page_a_tunnel_and_a_link_are_answered(prefect_url):
    tunnel = {"host": "localhost:9000", "origin": "http://localhost:9000", "sec-fetch-site": "same-origin"}
    for headers in ({}, {"origin": prefect_url.removesuffix("/api")}, tunnel):
        assert create_flow(prefect_url, headers) == (201, True)
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert httpx.get(f"{prefect_url}/health", headers=link).is_success


def test_a_websocket_from_another_site_is_refused(prefect_url):
    def open_from(origin):
        with connect(f"ws{prefect_url.removeprefix('http')}/events/in", origin=origin, subprotocols=["prefect"]):
            pass

    open_from(None)
    open_from(prefect_url.removesuffix("/api"))
    with pytest.raises(InvalidStatus, match="403"):
        open_from("http://127.0.0.1:1")
