from unittest import mock

import pytest

from tokenwire.engine import Tokenizer, models, pre_tokenizers
from tokenwire.engine.unstable import Encoder
from tokenwire.server.core.plan import EncodingPlan, Fields, PlanOptions
from tokenwire.server.errors import StatusError


def test_each_input_of_a_mixed_batch_is_encoded_once(monkeypatch):
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", "1")
    a, b, c, d = (letter * 99 for letter in "abcd")  # too long for the cache of words
    with mock.patch.object(models.WordLevel, "_tokenize", return_value=[(0, 0, 1)]) as tokenize:
        plan = EncodingPlan(Tokenizer(models.WordLevel()), 99, PlanOptions())
        rows = plan.encode([(a, None), (b, c), ([d], None)], 0)
    assert list(map(len, rows)) == [1, 2, 1]
    assert [call.args[0] for call in tokenize.call_args_list] == [a, b, c, d]


def test_a_text_whose_offsets_cannot_fit_is_refused_before_any_are_worked_out():
    options = PlanOptions(fields=Fields(("ids", "offset_starts", "offset_ends")))
    tokenizer = Tokenizer(
        models.WordLevel({"?": 0}, "?"), pre_tokenizer=pre_tokenizers.Whitespace()
    )
    plan = EncodingPlan(tokenizer, 12 * 100, options)
    assert len(plan.encode([("tea " * 100, None)], None)[0]) == 100
    with (
        mock.patch.object(Encoder, "encode") as aligned,
        pytest.raises(StatusError, match="response"),
    ):
        plan.encode([("tea " * 51, "tea " * 50)], None)
    aligned.assert_not_called()
