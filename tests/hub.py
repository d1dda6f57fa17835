"""Real tokenizers for the tests, fetched once into the shared Hugging Face cache."""

from functools import cache
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache

REPOSITORIES = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "roberta": "FacebookAI/roberta-base",
    "whisper": "openai/whisper-tiny",
    "bert": "google-bert/bert-base-uncased",
    "bert-multilingual": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "t5": "google-t5/t5-small",
    "xlm-roberta": "FacebookAI/xlm-roberta-base",
}


@cache
def tokenizer_file(name):
    # A download takes a lock and ends in a rename, so processes can race for one file.
    file = REPOSITORIES[name], "tokenizer.json"
    return Path(try_to_load_from_cache(*file) or hf_hub_download(*file))
