"""The tools with which the author writes a task."""

from pydantic import Field

from ownbench.tasks.llm.tool_loop import Tool


class WriteTest(Tool):
    """Sets the whole content of one file of the hidden tests."""

    path: str = Field(max_length=200, pattern=r"^[^\x00-\x1f]+$", description="From the repository's root.")
    content: str | None = Field(max_length=200_000, description="Null puts the file back as it is before the change.")


class Run(Tool):
    """Runs a bash command in a fresh sandbox, at the repository's root, with the hidden tests as they stand.

    It has no network, and nothing that it does is kept.
    """

    command: str = Field(max_length=20_000)
    with_reference: bool = Field(description="Whether the reference solution is applied first.")


class Submit(Tool):
    """Builds the task, with the hidden tests as they stand, and takes it through the gates and the probes."""

    statement: str = Field(min_length=1, max_length=12_000, description="The issue in Markdown, from its `# title`.")
    summary: str = Field(max_length=2000, description="What you changed and why, in a sentence or two for a person.")
    keep_hunks: list[int] | None = Field(
        default=None, description="The numbers of the reference's hunks to keep. By default all are kept."
    )
    ignored_tests: list[str] | None = Field(
        default=None, description="The ids of tests that no solution should be held to."
    )


class Stop(Tool):
    """Ends your work, when you can do no better."""

    reason: str = Field(max_length=2000)
