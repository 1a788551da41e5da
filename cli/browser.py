"""The commands whose output is for a browser: `report`, `review` and `publish`."""

import secrets
import socket
from pathlib import Path
from typing import Annotated

import typer

from ownbench.cli import output
from ownbench.cli.options import DEFAULT_WORKSPACE, JsonOption, RunsOption, StrictOption, WorkspaceOption
from ownbench.schemas.errors import UsageError
from ownbench.warehouse import query
from ownbench.warehouse.analysis.scope import Scope
from ownbench.warehouse.workspace import Workspace
from ownbench.web.disclosure import MEANINGS, Kind


def report(
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default report.html in the workspace.")] = None,
    run: RunsOption = None,
    errors_as_failures: StrictOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write one HTML file that opens offline. It holds titles, test names and patches: it is for your own team."""
    from ownbench.web.report import write_report

    opened = Workspace.open(workspace)
    out = out or opened.report
    if out.is_dir():
        raise UsageError(f"{out} is a folder.", f"name a file, such as {out / 'report.html'}")
    write_report(opened, out, run or (), errors_as_failures=errors_as_failures)
    output.say(f"Wrote {out} ({_size(out.stat().st_size)}).")
    output.next_step("open it in a browser. `ownbench publish` makes a site with nothing private in it.")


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


def publish(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The site's folder.")] = Path("ownbench-site"),
    include: Annotated[
        list[Kind] | None, typer.Option(case_sensitive=False, help="A kind of private text to put in. By default none.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go out, and write nothing.")] = False,
    run: RunsOption = None,
    errors_as_failures: StrictOption = False,
    as_json: JsonOption = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Write a static site of the results, ready for GitHub Pages. It sends nothing anywhere."""
    from ownbench.web.publishing import site_of

    opened, kinds = Workspace.open(workspace), frozenset(include or ())
    with query.connect(opened) as database:
        site = site_of(opened, Scope.of(database, run or (), errors_as_failures=errors_as_failures), kinds)
    if not dry_run:
        site.write(out)
    if as_json:
        output.document({"folder": out, "included": sorted(kinds), "bytes": site.sizes()})
    else:
        output.say(
            f"{out} {'would hold' if dry_run else 'holds'} the figures, and the names of repositories, tasks, "
            "configs and models.\n"
        )
        output.table(
            ["--include", "goes out", "what it is"],
            ([kind, "YES" if kind in kinds else "no", MEANINGS[kind]] for kind in Kind),
        )
        output.say()
        output.table(["file", "size"], ([name, _size(size)] for name, size in site.sizes().items()))
    output.next_step(
        "leave out --dry-run to write it."
        if dry_run
        else f"read {out / 'index.html'}, then put the folder on any web server."
    )


def _size(size: int) -> str:
    return f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{max(size // 1000, 1)} KB"
