"""Imitates a company's network on loopback: an HTTPS package index with a private CA and a password, behind a proxy."""

import base64
import contextlib
import io
import os
import re
import select
import socket
import ssl
import subprocess
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Only the proxy knows where this is.
HOST = "packages.company.test"
PASSWORD, PROXY_PASSWORD, TOKEN = "index/pass-7c1e94d2", "proxy-pass-5b08aa31", "token-e4f6a0937d"


def forget_network_settings(monkeypatch, home):
    """Gives the test an empty home folder, and removes the variables that configure indexes or proxies."""
    home.mkdir(exist_ok=True)
    for name in list(os.environ):
        if re.match(r"(?i)(pip|uv|npm|yarn|cargo|xdg|git)_|go[a-z]+$|netrc$|.*_proxy$", name):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    (home / "pip.conf").touch()
    monkeypatch.setenv("PIP_CONFIG_FILE", str(home / "pip.conf"))


def basic(password):
    return base64.b64encode(f"dev:{password}".encode()).decode()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def python_package(name, code):
    """Returns the pages of a package index that serves this one module."""
    wheel, info = f"{name}-1.0-py3-none-any.whl", f"{name}-1.0.dist-info"
    files = {
        f"{name}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    return {f"/simple/{name}/": f'<a href="/files/{wheel}">{wheel}</a>'.encode(), f"/files/{wheel}": zipped(files)}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class _Index(_Handler):
    def do_GET(self):
        company = self.server.company
        if self.headers["Authorization"] not in (f"Basic {basic(PASSWORD)}", f"Bearer {TOKEN}", TOKEN):
            self.answer(401, WWW_Authenticate='Basic realm="packages"')
        elif (page := company.pages.get(self.path)) is None:
            self.answer(404)
        else:
            company.served.append((re.match(r"[A-Za-z -]*", self.headers["User-Agent"])[0].strip(), self.path))
            self.answer(200, page, Content_Type="application/json" if page.startswith(b"{") else "text/html")

    do_HEAD = do_GET  # noqa: N815


class _Proxy(_Handler):
    def do_CONNECT(self):
        if self.headers["Proxy-Authorization"] != f"Basic {basic(PROXY_PASSWORD)}":
            self.answer(407, Proxy_Authenticate='Basic realm="proxy"')
        elif self.path != f"{HOST}:443":
            self.answer(403)
        else:
            with socket.create_connection(self.server.company.index.server_address) as index:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                self._relay({self.connection: index, index: self.connection})

    def _relay(self, peers):
        with contextlib.suppress(OSError):
            while (ready := select.select(list(peers), [], [], 60)[0]) and (data := ready[0].recv(65536)):
                peers[ready[0]].sendall(data)


class Company:
    """Runs the index and the proxy. `served` lists the program and the path of each successful request."""

    def __init__(self, folder):
        self.pages, self.served = {}, []
        self.authority = folder / "authority.pem"
        self.index, self.proxy = (ThreadingHTTPServer(("127.0.0.1", 0), handler) for handler in (_Index, _Proxy))
        self.index.socket = _tls(folder).wrap_socket(self.index.socket, server_side=True)
        self.proxy_url = f"http://dev:{PROXY_PASSWORD}@127.0.0.1:{self.proxy.server_port}"

    def __enter__(self):
        for server in (self.index, self.proxy):
            server.company = self
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in (self.index, self.proxy):
            server.shutdown()
            server.server_close()


def _tls(folder):
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=Company -keyout authority.key -out authority.pem -addext keyUsage=keyCertSign",
        f"-subj /CN={HOST} -keyout index.key -out index.pem -CA authority.pem -CAkey authority.key "
        f"-addext subjectAltName=DNS:{HOST} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "index.pem", folder / "index.key")
    return context
