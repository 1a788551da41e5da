import pytest

from ownbench.tasks.build.instruction.markdown import blocks_of


@pytest.mark.parametrize(
    ("text", "blocks"),
    [
        ("# A\n## B\n**C**\none  \r\ntwo\n\n\nthree", ["# A", "## B", "**C**", "one\ntwo", "three"]),
        ("- a\n    ```\n    # b\n\n    ```\nc", ["- a", "    ```\n    # b\n\n    ```", "c"]),
        ("<details>\n````\n```\n<!-- kept -->\n````", ["<details>", "````\n```\n<!-- kept -->\n````"]),
        ("a\n<!--\n```\n-->\nb <!-- c\n\nd --> `<!--` e", ["a", "b  `<!--` e"]),
        ("10%\r20%\n  ~~~ log\nleft open", ["10%\r20%", "  ~~~ log\nleft open\n  ~~~"]),
        ("```", ["```\n```"]),
    ],
    ids=["prose", "indented fence", "comment in a fence", "fence in a comment", "open fence", "lone fence"],
)
def test_blocks_stay_as_they_were_written_but_lose_their_comments(text, blocks):
    assert [block.text for block in blocks_of(text)] == blocks
