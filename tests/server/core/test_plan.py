from unittest import mock

from tokenwire.engine import Tokenizer, models
from tokenwire.server.core.plan import Plan, PlanOptions


def test_each_input_of_a_mixed_batch_is_encoded_once(monkeypatch):
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", "1")
    a, b, c, d = (letter * 99 for letter in "abcd")  # too long for the cache of words
    with mock.patch.object(models.WordLevel, "_tokenize", return_value=[(0, 0, 1)]) as tokenize:
        plan = Plan(Tokenizer(models.WordLevel()), 99, PlanOptions())
        rows = plan.encode([(a, None), (b, c), ([d], None)], 0)
    assert list(map(len, rows)) == [1, 2, 1]
    assert [call.args[0] for call in tokenize.call_args_list] == [a, b, c, d]
