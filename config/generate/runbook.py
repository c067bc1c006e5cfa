"""The runbook as a page of the dashboard, so that an alert can link to its entry wherever the daemon runs."""

import re

from markdown_it import MarkdownIt

_PAGE = """\
{{# Written by `python -m config.generate`, from docs/runbook.md. #}}
{{% extends "base.html" %}}
{{% block title %}}Runbook{{% endblock %}}
{{% block main %}}<article class="card runbook">{{% raw %}}
{}{{% endraw %}}</article>{{% endblock %}}
"""


def runbook_page(runbook):
    # The other pages of the manual are not served, so a link to one names its file.
    text = re.sub(r"\[([^]]+)\]\((?!#|http)([^)#]+)[^)]*\)", r"\1 (docs/\2)", runbook).replace("docs/../", "")
    html = MarkdownIt("js-default").render(text)
    html = html.replace("<table>", '<div class="scroll"><table>').replace("</table>", "</table></div>")
    return _PAGE.format(re.sub(r"<(h\d)>(.*?)</", _with_anchor, html))


def _with_anchor(heading):
    anchor = re.sub(r"<.*?>|[^\w -]", "", heading[2]).lower().replace(" ", "-")
    return f'<{heading[1]} id="{anchor}">{heading[2]}</'
