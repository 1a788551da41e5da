"""Models the fields of GitHub's API responses that ownbench uses, under GitHub's own names."""

from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

from ownbench.schemas.changes import Issue

Sha = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Text = Annotated[str, BeforeValidator(lambda text: text or ""), AfterValidator(lambda text: text.replace("\r\n", "\n"))]


class Reply(BaseModel):
    model_config = ConfigDict(frozen=True)


class User(Reply):
    type: str


class Label(Reply):
    name: str


class Repo(Reply):
    id: int


class Head(Reply):
    ref: str
    sha: Sha
    repo: Repo | None


class Base(Reply):
    repo: Repo


class Pull(Reply):
    """Describes a pull request as GitHub's REST API returns it."""

    node_id: str
    number: int
    title: Text
    body: Text
    user: User | None
    labels: tuple[Label, ...]
    updated_at: AwareDatetime
    merged_at: AwareDatetime | None
    merge_commit_sha: str | None
    """The merge commit, the squash, or the last commit of a rebase. Before the merge, it is GitHub's test merge."""
    head: Head
    base: Base
    commits: int | None = None
    """The number of commits, which GitHub leaves out when it lists pull requests."""


class IssueReply(Reply):
    title: Text
    body: Text
    pull_request: object = Field(default=None, exclude=True)
    """Set if this is really a pull request, which GitHub's REST API also serves as an issue."""

    @property
    def issue(self) -> Issue:
        return Issue(self.title, self.body)


class Issues(Reply):
    nodes: tuple[IssueReply | None, ...] | None


class Links(Reply):
    issues: Issues | None


class Nodes(Reply):
    nodes: tuple[Links | None, ...]


class Problem(Reply):
    path: tuple[str | int, ...] = ()


class LinkedIssues(Reply):
    """Holds the response to the query in linked_issues.graphql."""

    data: Nodes
    errors: tuple[Problem, ...] = ()
