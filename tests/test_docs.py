"""Checks that the links and the source paths in the Markdown files lead somewhere."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from support.machine import CHECKOUT

PAGES = sorted(str(path.relative_to(CHECKOUT)) for path in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")])
SOURCE_PATH = re.compile(r"(\.ci|api|benchmarks|bin|cli|docs|flows|schemas|src|tasks|tests|warehouse|web)/[\w./-]*")


@cache
def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def spans_of(page):
    return [span for token in tokens_of(page) for span in token.children or ()]


def anchors_of(page):
    """Returns the anchors that GitHub gives to a page's headings."""
    tokens = tokens_of(page)
    headings = (tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def relative_links_of(page):
    """Yields each relative link or image as it is written, with the file and the anchor that it names."""
    for span in spans_of(page):
        if (link := span.attrGet("href") or span.attrGet("src")) and not (url := urlsplit(link)).scheme:
            yield link, (page.parent / unquote(url.path)).resolve() if url.path else page, url.fragment


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_leads_to_a_file_and_a_heading(page):
    broken = [
        link
        for link, target, anchor in relative_links_of(CHECKOUT / page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_index_links_to_every_page():
    index = CHECKOUT / "docs/README.md"
    linked = {target for _, target, _ in relative_links_of(index)}
    assert {page.resolve() for page in CHECKOUT.glob("docs/**/*.md") if page != index} - linked == set()


@pytest.mark.parametrize("page", ["README.md", "CONTRIBUTING.md", "docs/architecture.md"])
def test_every_source_path_in_backticks_exists(page):
    code = [span.content for span in spans_of(CHECKOUT / page) if span.type == "code_inline"]
    paths = [found[0] for text in code if (found := SOURCE_PATH.match(text))]
    assert paths
    assert [path for path in paths if not (CHECKOUT / path).exists()] == []
