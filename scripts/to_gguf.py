"""Convert a SmolLM model on the Hub to a GGUF file that llama-server can run.

    python scripts/to_gguf.py HuggingFaceTB/SmolLM2-135M-Instruct model.gguf

The file has the weights as float16, and the model's own vocabulary and chat template.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download

# A GGUF file does not describe its pre-tokenizer, but names one that llama.cpp has built in.
# These are the steps of the one that is named "smollm".
SMOLLM_STEPS = ["Digits", "ByteLevel"]


def download_json(repository, name):
    """Download a JSON file of a Hub repository, and parse it."""
    return json.loads(Path(hf_hub_download(repository, name)).read_bytes())


def add_vocabulary(writer, repository):
    """Write the repository's tokens, merges and chat template to the GGUF file's metadata."""
    tokenizer = download_json(repository, "tokenizer.json")
    settings = download_json(repository, "tokenizer_config.json")
    steps = (tokenizer["pre_tokenizer"] or {}).get("pretokenizers", [])
    if [step["type"] for step in steps] != SMOLLM_STEPS:
        sys.exit(f"{repository} does not split text as SmolLM does, so it cannot be converted")
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    types = [gguf.TokenType.NORMAL] * len(ids)
    for token in added:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        types[token["id"]] = kind
    # tokenizer.json writes a merge either as "a b" or as ["a", "b"].
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(types)
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_unk_token_id(ids[settings["unk_token"]])
    writer.add_pad_token_id(ids[settings.get("pad_token") or settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings.get("chat_template"))


def tensors(path):
    """Yield each tensor as float32. NumPy has no bfloat16, which is a float32's upper half."""
    for name, tensor in safetensors.deserialize(path.read_bytes()):
        if tensor["dtype"] != "BF16":
            sys.exit(f"{name} is {tensor['dtype']}, and only BF16 can be converted")
        bits = np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16
        yield name, bits.view("<f4").reshape(tensor["shape"])


def interleaved(weights, heads):
    """Reorder the rows of a query or key matrix for llama.cpp's rotary embedding.

    llama.cpp rotates neighbouring rows together, whereas `transformers` rotates rows that are half
    a head apart.
    """
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def convert(repository, target):
    """Download a model, and write it to the GGUF file `target`."""
    config = download_json(repository, "config.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    # The file gets its name only once it is complete, so that make never trusts a truncated one.
    partial = Path(f"{target}.partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(repository)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, repository)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(Path(hf_hub_download(repository, "model.safetensors"))):
        count = heads.get(name.split(".")[-2])
        laid_out = interleaved(weights, count) if count else weights
        precision = np.float16 if weights.ndim > 1 else np.float32
        writer.add_tensor(names.get_name(name, [".weight"]), laid_out.astype(precision))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(*sys.argv[1:])
