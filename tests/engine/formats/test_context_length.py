"""A model's length from its config.json. The figures are those that vLLM 0.36 works out."""

import json

import pytest

from tests.engine.chat.support import CHATML, write_model
from tokenwire.engine import Tokenizer
from tokenwire.engine.unstable import model_notes

SIZE = "max_position_embeddings"
LINEAR = {"rope_type": "linear", "factor": 4.0}
ABSOLUTE = {SIZE: 514, "position_embedding_type": "absolute"}


@pytest.mark.parametrize(
    ("config", "length"),
    [
        ({SIZE: 4096}, 4096),
        ({"n_positions": 1024}, 1024),
        ({"seq_length": 32768}, 32768),
        ({"max_seq_len": 3072, SIZE: 4096}, 3072),
        ({SIZE: 8192, "model_max_length": 131072}, 131072),
        ({SIZE: 4096, "rope_scaling": LINEAR}, 16384),
        ({SIZE: 4096, "rope_scaling": {"type": "dynamic", "factor": 2}}, 8192),
        (
            {SIZE: 4096, "rope_parameters": {"full": LINEAR, "local": {"rope_type": "default"}}},
            16384,
        ),
        ({SIZE: 4096, "rope_scaling": {"rope_type": "yarn", "factor": 4}}, 4096),
        ({SIZE: 4096, "rope_scaling": {"rope_type": "linear", "factor": None}}, 4096),
        ({SIZE: 131072, f"original_{SIZE}": 4096, "rope_scaling": {"type": "longrope"}}, 4096),
        ({"model_type": "gemma3", "text_config": {SIZE: 4096, "rope_scaling": LINEAR}}, 4096),
        ({SIZE: 77, "text_config": {SIZE: 4096}}, 4096),
        (ABSOLUTE | {"architectures": ["XLMRobertaModel"]}, 512),
        (ABSOLUTE | {"architectures": ["XLMRobertaForCausalLM"]}, 514),
        ({}, None),
        ({SIZE: "many", "seq_len": True, "n_positions": float("nan"), "rope_scaling": []}, None),
        ({SIZE: 4096, "rope_scaling": {"type": ["linear"], "factor": float("inf")}}, 4096),
    ],
    ids=str,
)
def test_the_length_is_vllms_and_survives_saving(tmp_path, config, length):
    folder = write_model(tmp_path, CHATML, model_max_length=512)
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer = Tokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(tmp_path / "saved")
    for each in tokenizer, Tokenizer.from_pretrained(tmp_path / "saved"):
        assert model_notes(each).context_length == length
