"""Rejects unknown keywords, and names our equivalent for those of other tokenizer libraries."""

from collections.abc import Mapping
from typing import NoReturn

_CUT = "`encode` with truncation=Truncation(max_length) and padding=Padding(length)"
_ALWAYS = "the field of the Encoding that `encode` returns, which is there without asking"
_OURS = {
    "max_length": f"{_CUT}; in a chat, `max_tokens`",
    "truncation": _CUT,
    "padding": _CUT,
    "stride": "truncation=Truncation(max_length, stride), or `chunk`",
    "return_overflowing_tokens": "the Encoding's `overflowing`, or `chunk`",
    "truncation_side": "truncation=Truncation(max_length, direction=...)",
    "padding_side": "padding=Padding(direction=...)",
    "pad_to_multiple_of": "padding=Padding(pad_to_multiple_of=...)",
    "return_tensors": "`encode_padded` without it, which always gives NumPy arrays",
    "return_length": "`count_tokens`",
    "return_offsets_mapping": _ALWAYS,
    "return_attention_mask": _ALWAYS,
    "return_token_type_ids": _ALWAYS,
    "return_special_tokens_mask": _ALWAYS,
    "text_pair": "`pair`, or a tuple in a batch",
    "is_split_into_words": "a list of str, which is always words",
    "is_pretokenized": "a list of str, which is always words",
    "allowed_special": "split_special_tokens=False, for the text of special tokens as tokens",
    "disallowed_special": "split_special_tokens=True, for the text of special tokens as plain text",
    "num_threads": "`threads`",
    "clean_up_tokenization_spaces": "nothing: the text is the decoder's own, and is never cleaned",
    "tokenize": "`encode_chat` for ids, and `render_chat` for text",
    "enable_thinking": "`template_kwargs`, as for any variable of a template",
    "chat_template": "from_pretrained(source, chat_template=...) when you load the tokenizer",
}


def refuse_keywords(unknown: Mapping[str, object]) -> NoReturn:
    """Raise TypeError for the first unknown keyword, with advice if another library has it.

    For example: "unexpected keyword argument 'num_threads'; use `threads`".
    """
    name = next(iter(unknown))
    advice = f"; use {_OURS[name]}" if name in _OURS else ""
    raise TypeError(f"unexpected keyword argument {name!r}{advice}")
