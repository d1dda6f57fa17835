"""Work whose result is cached is charged the first time, since that may be on a server's loop."""

import json

import pytest

from tests.engine.families import family_json
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import Budget, OverBudget


@pytest.mark.parametrize(
    ("name", "work"),
    [
        ("gpt2", lambda tokenizer: tokenizer.decode(range(1000, 2000))),
        ("bert", lambda tokenizer: tokenizer.decode(range(1000, 2000))),
        ("smollm2", lambda tokenizer: tokenizer.encode_ids("\x04 tea")),
    ],
)
def test_only_the_first_time_is_over_budget(name, work):
    spec = json.loads(family_json(name))
    # With this, a word that has a byte with no token goes to the general path.
    spec["model"]["unk_token"] = "!"
    # With this decoder, all decoding does too.
    spec["decoder"] = {"type": "BPEDecoder", "suffix": "</w>"}
    tokenizer = Tokenizer.from_json(json.dumps(spec))
    with pytest.raises(OverBudget), Budget(2500):
        work(tokenizer)
    expected = work(tokenizer)
    with Budget(2500):
        assert work(tokenizer) == expected
