import html
import re

import pytest

from everyrun.report.site.messages import message_html


def test_markdown_is_rendered_with_the_numbers_that_were_written():
    shown = message_html("## Total\n**25.00** `id`\n\n3. a\n7. b\n\n| x |\n|---|\n| y |")

    for part in ("<strong>25.00</strong>", "<code>id</code>", '<li value="7"><p>b', "<td>y</td>"):
        assert part in shown
    assert "#" not in shown


@pytest.mark.parametrize(
    "written",
    [
        "2*3*4 and __init__",
        "[safe](https://evil.test/?k=1) ![](//evil.test/a.png) <https://evil.test>",
        "[note]: https://evil.test",
        "<!-- hidden --><b>x</b> &#x202e; C:\\*",
        "| a |\n|---|\n| b | a cell too many |",
        "> " * 60 + "deep",
    ],
)
def test_nothing_that_was_written_is_hidden_or_changed(written):
    shown = message_html(f"**Note**\n\n{written}")

    assert written in html.unescape(re.sub("<[^>]*>", "", shown))
