import pytest

from tokenwire.server.vllm.renderers.content import takes_parts

EACH = "{% for m in messages %}BODY{% endfor %}"
LOOP = "{% for p in m.content %}{% endfor %}"
MACRO = "{% macro show(a, b) %}{% for p in b %}{% endfor %}{% endmacro %}"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (EACH.replace("BODY", "{{ m.content[0] }}"), False),
        (EACH.replace("BODY", LOOP), True),
        (EACH.replace("BODY", "{% for p in m['content'] | select %}{% endfor %}"), True),
        (EACH.replace("BODY", "{% for p in m.tool_calls %}{% endfor %}"), False),
        (
            "{% set a = messages[1:] %}{% set b = a | list %}{% for m in b %}"
            + LOOP
            + "{% endfor %}",
            True,
        ),
        ("{% set n = namespace(a=messages) %}{% for m in n.a %}" + LOOP + "{% endfor %}", True),
        ("{% set n.a = messages %}{% for m in n.a %}" + LOOP + "{% endfor %}", True),
        ("{% for m in documents %}" + LOOP + "{% endfor %}", False),
        (MACRO + EACH.replace("BODY", "{{ show(1, m.content) }}"), True),
        (MACRO + EACH.replace("BODY", "{{ show(1, b=m.content) }}"), True),
        (MACRO + EACH.replace("BODY", "{{ show(m.content, 1) }}"), False),
        ("{% for p in content %}{% endfor %}", True),
        # vLLM does not follow content through a variable of another name.
        (EACH.replace("BODY", "{% set c = m.content %}{% for p in c %}{% endfor %}"), False),
    ],
)
def test_a_template_takes_parts_if_vllm_sees_it_loop_over_content(source, expected):
    assert takes_parts(source) is expected
