"""Arrays of ids offer `__array__`, without which `datasets` stores none of their numbers."""

import copy
import pickle
import subprocess
import sys
from array import array

import numpy as np
import pytest

from tests.server.support import END, byte_model
from tokenwire.engine import Tokenizer, processors

CHAT = [{"role": "user", "content": "x"}]
CHAT_IDS = [*b"user:x", END, *b"bot:"]


@pytest.fixture(params=["", "1"], ids=["compiled", "general"])
def tokenizer(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWIRE_PURE_PYTHON", request.param)
    return Tokenizer.from_pretrained(byte_model(tmp_path))


def test_every_array_converts_itself(tokenizer):
    twice = processors.TemplateProcessing.parse("$A $A", "$A $B", {})
    flat, lengths = tokenizer.encode_flat(["xy", "z"])
    cases = [
        (tokenizer.encode_ids("xy"), [*b"xy"]),
        (tokenizer.encode_ids(""), []),
        (tokenizer.encode_ids("xy" * 600), [*b"xy"] * 600),
        (tokenizer.replace(post_processor=twice).encode_ids("xy"), [*b"xyxy"]),
        (flat, [*b"xyz"]),
        (lengths, [2, 1]),
        (tokenizer.encode_chat(CHAT), CHAT_IDS),
        (tokenizer.render_chat(CHAT).ids, CHAT_IDS),
        (tokenizer.encode_chat(CHAT, after_ids=[END]), [END, *CHAT_IDS]),
    ]
    for ids, expected in cases:
        assert ids == array("i", expected)
        assert (ids.__array__().tolist(), ids.__array__().dtype) == (expected, np.int32)


def test_slices_sums_and_copies_convert_themselves_too(tokenizer):
    ids = tokenizer.encode_ids("xyz")
    made = [ids[:], ids[:1] + ids[1:], ids * 1, 1 * ids, copy.copy(ids), copy.deepcopy(ids)]
    made += [pickle.loads(pickle.dumps(ids, n)) for n in range(pickle.HIGHEST_PROTOCOL + 1)]
    converted = ids.__array__(np.int64)
    ids.append(7)
    assert (ids[-1], converted.tolist(), converted.dtype) == (7, [*b"xyz"], np.int64)
    assert [each.__array__().tolist() for each in made] == [[*b"xyz"]] * len(made)


def test_encoding_imports_no_numpy():
    program = (
        "import sys; from tokenwire.engine import Tokenizer;"
        "print(Tokenizer.canine('codepoint').encode_ids('x')[1:2].tolist(), 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[120] False\n"
