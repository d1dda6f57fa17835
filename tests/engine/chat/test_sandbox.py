"""Our sandboxes take shortcuts, but must give the same results and errors as Jinja's own."""

import contextlib
import math
import tracemalloc

import pytest
from jinja2 import TemplateError
from jinja2.ext import loopcontrols
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.engine.chat.support import ASK, chatting
from tests.sweeps import sampled
from tokenwire.engine import InputError
from tokenwire.engine._template.jinja.running import run
from tokenwire.engine._template.jinja.shadows import OTHER, marked
from tokenwire.engine.unstable import Budget, OverBudget


@pytest.fixture(params=["plain", "traced", "metered", "metered and traced"])
def render(request):
    def render(source, **variables):
        traced = "traced" in request.param
        variables = {
            name: marked(value, OTHER) if traced else value for name, value in variables.items()
        }
        with Budget(math.inf) if "metered" in request.param else contextlib.nullcontext():
            return run(source, variables, traced=traced).text

    return render


def in_jinja(source, **variables):
    return (
        ImmutableSandboxedEnvironment(extensions=[loopcontrols])
        .from_string(source)
        .render(variables)
    )


@pytest.mark.parametrize(
    "value", ["a", ["a"], {"a": 1}, {"items": 1, "pop": 2, "_a": 3, "last": 4}, 1]
)
@pytest.mark.parametrize("access", sampled(["x.NAME", "x['NAME']", "(x | attr('NAME'))"], every=3))
def test_every_attribute_of_data_is_as_in_jinja(render, value, access):
    names = {"a", "_a", "last", "index0", "missing", *dir(value), *dir({})}
    tests = (f"{access} is defined, {access} is callable".replace("NAME", name) for name in names)
    source = "".join(f"{{{{ {test} }}}}" for test in sorted(tests))
    assert render(source, x=value) == in_jinja(source, x=value)


@pytest.mark.parametrize("value", ["a", {}, {"a": None}, {"a": "b"}, {"a": 0, "items": 0}])
def test_a_value_that_is_only_tested_is_as_in_jinja(render, value):
    tests = (
        *("1 if X else 2", "not X", "X == 'b'", "X != ''", "X == none", "(X or 3) == 'b'"),
        *("1 if X and X or not X else 2", "X or 3", "X and 3", "[X]", "X is none", "X is string"),
        *("X is defined", "X is undefined", "X is not none", "X is mapping"),
    )
    values = "x.a", "x['a']", "x['items']", "n.a", "n.b", "n['a']", "m.a", "{'a': x.b}.a"
    source = "{% set n = namespace(a=x.a) %}{% set m = namespace() %}{% set m = x %}" + "".join(
        f"{{{{ {test.replace('X', each)} }}}};"
        for test in tests
        for each in values[:2] + values[3:]
    )
    source += "".join(f"{{{{ 1 if {each} else 2, {each} is defined }}}}" for each in values)
    assert render(source, x=value) == in_jinja(source, x=value)


@pytest.mark.parametrize(
    "source",
    [
        "{{ 1 if x.missing.deeper }}",
        "{% for a in 'a' %}{% set b = a %}{% block c scoped %}{{ b, d }}{% endblock %}{% endfor %}",
        "{% for a in 'ab' %}{% set b = b ~ a %}{{ b }}{% endfor %}{{ b is defined }}",
        "{% for a in range(40) | list %}{{ loop.last, loop.length }}{% endfor %}",
        "{{ x.items() | list }} {{ x['items'] }} {{ x.get('items') }} {{ x._a }}",
        "{{ x.pop('items') }}",
        "{{ x.update({}) }}",
        "{{ x.__class__.__name__ }}",
        "{{ x.missing.deeper }}",
        "{{ x.get.__self__.clear() }}",
        "{% set f = '{0.__class__.__name__}'.format %}{{ f(x) }}",
        "{{ '{a.__class__.__name__}'['format_map']({'a': x}) }}",
        "{{ (['{0.__class__.__name__}'] | map(attribute='format') | first)(x) }}",
        "{% for a in 'ab' %}{{ loop.last, loop.cycle(1, 2), loop._iterator }}{% endfor %}",
        "{% for a in 'abc' %}{{ loop is string, loop | attr('index') }}{% endfor %}",
        *(
            "{% for a, b in ITEMS %}BODY{% else %}{{ loop is defined }}{% endfor %}".replace(
                "ITEMS", items
            ).replace("BODY", body)
            for items in ("x.items()", "x | items | list", "x | items", "[]", "missing", "1")
            for body in (
                "{{ a, loop.first, loop.last, loop.index, loop.index0, loop.length }}",
                "{{ loop.index, loop.previtem }}",
                "{% for c in [loop.index] * 2 %}{{ c, loop.last }}{% endfor %}{{ loop.last }}",
                "{% for c in 'ab' if loop.first %}{{ loop.index }}{% endfor %}",
                "{% for c in [] %}{% else %}{{ loop.index }}{% endfor %}",
                "{% macro m(loop) %}{{ loop.index }}{% endmacro %}{{ m(x), loop.index }}",
                "{% set c %}{{ loop.first }}{% endset %}{{ c if loop.last }}",
            )
        ),
        "{% set g = [1, 2, 3] | select %}{% for a in g %}{% break %}{{ loop.last }}{% endfor %}"
        "{{ g | list }}",
        "{% autoescape true %}{{ '<', x }}{{ '<' + 'b' }}{% endautoescape %}{{ '<' + 'b' }}",
        "{% for a in 'ab' %}{{ loop._iterator.__class__ }}{% endfor %}",
        "{% for a in [[1]] recursive %}{{ loop(a) if a is iterable else loop.depth }}{% endfor %}",
        "{% set n = namespace(a=1) %}{{ n, n.a, n.b, n.__dict__, n['a'] }}",
        "{% macro m(a) %}{{ a }}{{ caller() }}{% endmacro %}{% call m(a=1) %}b{% endcall %}",
        "{% macro m() %}{% endmacro %}{{ m._func.__globals__ }}",
        "{{ '<' + ('<' | safe) + '<', [1] + [2] + [3], 1 + 2 + 3.0, 7 // 2 - 2**3 % 5 }}",
        "{{ x.values() | select | last }}",
    ],
)
def test_a_template_does_what_it_would_in_jinja(render, source):
    x = {"items": 1, "_a": 2}
    try:
        expected = in_jinja(source, x=x)
    except (TemplateError, TypeError) as error:
        cause = f"{'TypeError: ' if isinstance(error, TypeError) else ''}{error}"
        with pytest.raises(InputError) as caught:
            render(source, x=x)
        assert str(caught.value) == f"the chat template failed at line 1: {cause}"
    else:
        assert render(source, x=x) == expected
    assert x == {"items": 1, "_a": 2}


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ messages[0].content.__class__.__mro__ }}", "unsafe"),
        ("{{ '{0.__globals__.keys}'.format(raise_exception) }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ namespace().__dict__.update(a=1) }}", "unsafe"),
        ("{{ dict.clear(messages[0]) }}", "no attribute 'clear'"),
        ("{{ namespace(__html__=1) }}", "cannot have the attribute"),
        ("{% include 'other.jinja' %}", "no loader"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "RecursionError"),
        ("{% set n = namespace() %}{% set n._a = 1 %}", "cannot have the attribute"),
        ("{{ 'a' * 10**12 }}", "over the limit"),
        ("{% set a = 'a' * 10**6 %}{% for _ in range(10**5) %}{{ a }}{% endfor %}", "the limit"),
        *(
            (
                "{% set n = namespace(a='a') %}{% for _ in range(99) %}"
                f"{{% set n.a = n.a {operator} n.a %}}{{% endfor %}}",
                "over the limit",
            )
            for operator in "+~"
        ),
    ],
)
def test_a_template_stays_in_its_sandbox(render, template, message):
    with pytest.raises(InputError, match=message):
        render(template, messages=[ASK])


SHARED = (
    "{% set n = namespace(a=[]) %}{% for _ in range(60) %}{% set n.a = [n.a, n.a] %}{% endfor %}"
)
# Each of these would take minutes or gigabytes, so a test that ends shows that it was stopped.
BOMBS = [
    "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "{% set r = range(99999) %}{% for a in r %}{% for b in r if false %}{% endfor %}{% endfor %}",
    "{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
    "{% for a in [1, 2] recursive %}{{ loop([1, 2]) if loop.depth < 60 }}{% endfor %}",
    "{{ 9 ** 999999999 }}",
    "{% set n = namespace(a=9) %}{% for _ in range(60) %}{% set n.a = n.a * n.a %}{% endfor %}",
    "{{ 'a' | center(99999999999) }}",
    "{{ ['a'] | map('center', 99999999999) | list }}",
    "{{ 'a'.ljust(99999999999) }}",
    "{{ '%99999999999d' % 1 }}",
    "{{ ['%99999999999d'] | format(1) }}",
    "{{ '%99999999999d'.encode() % 1 }}",
    "{{ '%*d' | format(99999999999, 1) }}",
    "{{ '{:{}{}}'.format('a', '99999', '999999') }}",
    "{{ [1] | tojson(indent=99999999999) }}",
    "{{ [] | slice(99999999999) | list }}",
    "{{ lipsum(99999999999) }}",
    "{% set a = 'a' * 90 %}{{ a" + ".replace('a', a)" * 9 + " }}",
    *(
        f"{{% set n = namespace(a={start}) %}}{{% for _ in range(60) %}}"
        "{% set n.a = n.a + n.a %}{% endfor %}"
        for start in ("'a'", "[1]")
    ),
    "{% set a = 'a' * 9999 %}{% for _ in range(999) %}{{ a }}{% endfor %}",
    SHARED.replace("[n.a, n.a]", "{'a': n.a, 'b': n.a}") + "{{ n.a | tojson }}",
    SHARED + "{% set a = n.a %}{% for b in a %}{{ b | tojson }}{% endfor %}",
    SHARED + "{% for a in messages recursive %}{{ a | tojson }}{{ loop(n.a) }}{% endfor %}",
    SHARED + "{% macro m(messages) %}{{ messages | tojson }}{% endmacro %}{{ m(n.a) }}",
    SHARED + "{% macro m() %}{{ varargs | tojson }}{% endmacro %}{{ m(n.a) }}",
    SHARED + "{% with a = n.a %}{{ a | tojson }}{% endwith %}",
    SHARED + "{% set a, b = n.a %}{{ a | tojson }}",
    SHARED
    + "{% set m = messages[0] %}{% set m.x | default(n.a, true) %}{% endset %}{{ m | tojson }}",
    "{% set d = dict.fromkeys(range(99) | map('string')) %}"
    "{% for _ in range(99) %}{% set n = namespace(**d) %}{% endfor %}",
    SHARED + "{{ n.a }}",
    SHARED + "{{ n }}",
    SHARED + "{{ n.a | tojson }}",
    SHARED + "{{ '%s' % [n.a] }}",
    SHARED + "{% set a = n.a %}" + SHARED + "{{ a == n.a }}",
    SHARED + "{% set a = n.a %}" + SHARED + "{{ a is in([n.a]) }}",
    SHARED.replace("[n.a, n.a]", "(n.a, n.a)").replace("[]", "()") + "{{ {n.a: 1} | length }}",
    SHARED.replace("[n.a, n.a]", "(n.a, n.a)").replace("[]", "()") + "{{ {}[n.a] }}",
    SHARED.replace("[n.a, n.a]", "(n.a, n.a)").replace("[]", "()") + "{{ {}.get(n.a) }}",
]


@pytest.mark.parametrize("sanitize", [False, True])
@pytest.mark.parametrize("bomb", sampled(BOMBS, every=3))
def test_a_budget_stops_a_template_that_probes_found_harmless(bomb, sanitize):
    tokenizer = chatting(f"{{% if messages[0].content == 'no' ~ 'w' %}}{bomb}{{% endif %}}tea")
    options = {"sanitize_control_tokens": sanitize, "strict": False}
    tokenizer.warm_up()
    with Budget(1000):
        assert tokenizer.render_chat([ASK], **options).text == "tea"
    with pytest.raises(OverBudget), Budget(1000):
        tokenizer.render_chat([ASK | {"content": "now"}], **options)


def test_a_loop_that_breaks_at_once_builds_nothing_for_its_other_turns():
    source = "{% for a in x %}{{ loop.index }}{% if loop.first %}{% break %}{% endif %}{% endfor %}"
    run(source, {"x": [0]})
    many = [0] * 100_000
    tracemalloc.start()
    text = run(source, {"x": many}).text
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (text, peak < len(many)) == ("1", True)
