"""Finds the issues that a pull request closes."""

import heapq
import re
from importlib.resources import files

from ownbench.schemas.changes import Issue
from ownbench.tasks.github.client import Client, NoAccessError
from ownbench.tasks.github.hosts import FULL_NAME, GitHubRepo
from ownbench.tasks.mine.github.cache import Cache, Facts
from ownbench.tasks.mine.github.replies import IssueReply, LinkedIssues, Pull
from ownbench.tasks.runtime.progress import reporter

MAX_ISSUES = 10
PULLS_PER_QUERY = 50
# Templates hold examples in comments, and GitHub links nothing in code.
_INERT = re.compile(r"<!--.*?(-->|\Z)|```.*?(```|\Z)|`[^`\n]*`", re.DOTALL)


def issues_of(pull: Pull, client: Client, cache: Cache) -> tuple[Issue, ...]:
    """Returns the issues that GitHub links to a pull request, or else those that its body says it closes.

    GitHub shows its links only to signed-in clients, and makes none for a pull request into a non-default branch.
    """
    if client.credential and pull.number not in cache.known.linked:
        _ask_for_links(pull, client, cache)
    if linked := cache.known.linked.get(pull.number):
        return linked
    return tuple(issue for path in closed_by(pull.body, client.hosted) if (issue := _issue(path, client, cache)))


def closed_by(body: str, hosted: GitHubRepo) -> list[str]:
    """Returns the API path of each issue that follows a closing keyword, such as "fixes", in a pull request's body."""
    pattern = (
        r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+"
        rf"(?:({FULL_NAME})?#|GH-|{re.escape(hosted.host.web)}/({FULL_NAME})/issues/)(\d{{1,9}})\b"
    )
    found = re.findall(pattern, _INERT.sub("\n", body), re.IGNORECASE | re.ASCII)
    paths = (f"/repos/{name or in_url or hosted.full_name}/issues/{number}".lower() for name, in_url, number in found)
    return list(dict.fromkeys(paths))[:MAX_ISSUES]


def _ask_for_links(pull: Pull, client: Client, cache: Cache) -> None:
    """Fetches the linked issues of a pull request and of those merged just before it, which are mined next."""
    known = cache.known
    earlier = (p for p in known.pulls.values() if p.number not in known.linked and _order(p) <= _order(pull))
    batch = heapq.nlargest(PULLS_PER_QUERY, earlier, key=_order)
    query = (files(__package__) / "linked_issues.graphql").read_text(encoding="utf-8")
    answer = client.query(query, LinkedIssues, ids=[p.node_id for p in batch])
    # Unreadable links are not cached, so that a token with more rights can fetch them later.
    failed = {problem.path[1] for problem in answer.errors if len(problem.path) > 1}
    linked = {
        asked.number: tuple(node.issue for node in links.issues.nodes or () if node)
        for position, (asked, links) in enumerate(zip(batch, answer.data.nodes, strict=False))
        if links and links.issues and position not in failed
    }
    cache.add(Facts(linked=linked))
    if pull.number not in linked:
        _note_no_access(client)


def _order(pull: Pull) -> tuple[float, int]:
    return (pull.merged_at or pull.updated_at).timestamp(), pull.number


def _issue(path: str, client: Client, cache: Cache) -> Issue | None:
    if path not in cache.known.issues:
        try:
            reply = client.get(path, IssueReply)
        except NoAccessError:
            _note_no_access(client)
            return None
        cache.add(Facts(issues={path: reply.issue if reply and not reply.pull_request else None}))
    return cache.known.issues[path]


def _note_no_access(client: Client) -> None:
    who = client.credential.description if client.credential else "a client that is not signed in"
    reporter.get().note(f"Some issues linked from {client.hosted} are left out, since {who} may not read them.")
