"""Serves a fake npm registry on the loopback address."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class NpmRegistry:
    """Serves the packages that a test publishes. It can require a token, or simulate an outage."""

    def __init__(self):
        self.token = None
        self.is_down = False
        self.packages, self.tarballs = {}, {}
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.registry = self
        self.url = f"http://127.0.0.1:{self.server.server_port}/"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    @property
    def npmrc(self):
        login = f"{self.url.removeprefix('http:')}:_authToken={self.token}\nalways-auth=true\n" if self.token else ""
        return f"registry={self.url}\nupdate-notifier=false\naudit=false\n{login}"

    def publish(self, name, version, files, day="2024-01-01", **fields):
        manifest = {"name": name, "version": version, **fields}
        tarball = _tarball({"package.json": json.dumps(manifest), **files})
        path = f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        self.tarballs[path] = tarball
        dist = {
            "tarball": self.url + path,
            "shasum": hashlib.sha1(tarball).hexdigest(),
            "integrity": "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode(),
        }
        package = self.packages.setdefault(name, {"name": name, "versions": {}, "time": {}})
        package["versions"][version] = manifest | {"dist": dist}
        package["time"][version] = f"{day}T00:00:00.000Z"
        package["dist-tags"] = {"latest": version}

    def answer(self, path, authorization):
        if self.is_down:
            return 503, b'{"error": "Service Unavailable"}'
        if self.token and authorization != f"Bearer {self.token}":
            return 401, b'{"error": "Unauthorized"}'
        if path in self.packages:
            return 200, json.dumps(self.packages[path]).encode()
        return (200, self.tarballs[path]) if path in self.tarballs else (404, b'{"error": "Not found"}')


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(self.path.partition("?")[0]).lstrip("/")
        status, body = self.server.registry.answer(path, self.headers["Authorization"])
        self.send_response(status)
        self.send_header("Content-Type", "application/json" if body[:1] == b"{" else "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _tarball(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else content.encode()
            member = tarfile.TarInfo(f"package/{name}")
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0)
