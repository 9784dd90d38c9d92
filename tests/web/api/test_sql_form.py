"""The Use tab's form asks for SQL that the route gives."""

import html
import re


def test_each_choice_of_the_form_is_exported(service, admin, model):
    page = admin.get(f"{service.url}{model}/versions/1/use").raise_for_status().text
    for name in ("outputs", "columns"):
        [options] = re.findall(rf'<select name="{name}">(.*?)</select>', page)
        for value in map(html.unescape, re.findall(r'value="([^"]*)"', options)):
            answer = admin.get(f"{model}/versions/1/export", params={"format": "sql", name: value})
            assert answer.status_code == 200, answer.text
            assert ('"reason_4_feature"' in answer.text) == ("reasons" in value)
    assert value.startswith('{"we')
