"""The `review` command."""

import secrets
import socket
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse.workspace import Workspace


def review(
    port: Annotated[int, typer.Option(min=0, max=65_535, help="By default any that is free.")] = 0,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve a page on this machine for deciding on tasks, and for reading trials."""
    import uvicorn

    from ownbench.web.review import review_app

    opened, token = Workspace.open(workspace), secrets.token_urlsafe(24)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise UsageError(
            f"port {port} cannot be had ({error.strerror}).", "give another, or leave out --port"
        ) from error
    with listener:
        port = listener.getsockname()[1]
        output.say(f"http://127.0.0.1:{port}/?token={token}")
        output.next_step("open that address in a browser. Ctrl-C stops it.")
        # Its log would hold the token.
        config = uvicorn.Config(review_app(opened, token, port), log_level="warning", access_log=False)
        uvicorn.Server(config).run([listener])
