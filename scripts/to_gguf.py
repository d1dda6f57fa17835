"""Convert a small Llama-shaped model on the Hub to a GGUF file whose vocabulary has no text.

    python scripts/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf

Each token is spelt as its own number. So the engine can only take and give ids, and llama-server,
which holds a streamed token back while its text ends inside a character, sends every one.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download


def tensors(path):
    """NumPy has no bfloat16, which is the upper half of a float32."""
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}, and only BF16 can be converted")
        bits = np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16
        yield name, bits.view("<f4").reshape(tensor["shape"])


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring rows together, and transformers those half a head apart."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def convert(repository, target):
    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_bytes())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"#{id}" for id in range(config["vocab_size"])])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(Path(hf_hub_download(repository, "model.safetensors"))):
        count = heads.get(name.split(".")[-2])
        laid_out = interleaved(weights, count) if count else weights
        precision = np.float16 if weights.ndim > 1 else np.float32
        writer.add_tensor(names.get_name(name, [".weight"]), laid_out.astype(precision))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
