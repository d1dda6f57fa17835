"""Saves a spec as a model folder, which both Tokenwire and `transformers` can load."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tokenwire.engine._errors import LoadError
from tokenwire.engine._formats import classes, model_config, tokenizer_json
from tokenwire.engine._formats.files import read_matching, write_together
from tokenwire.engine._spec.spec import Spec

# The settings of the old tokenizer_config.json that are not copied. Some are written afresh. The
# others configure a class's pipeline, which the saved tokenizer.json already describes, and
# `transformers` would apply them a second time.
_OUTDATED = re.compile(
    r".*_(token|tokens|file|class)|added_tokens_decoder|auto_map|backend|chat_template|extra_ids"
    r"|model_type"
    r"|add_prefix_space|do_lower_case|legacy|strip_accents|tokenize_chinese_chars|trim_offsets"
)


def write_folder(spec: Spec, folder: Path) -> None:
    """Write tokenizer.json, tokenizer_config.json, the chat templates and the end ids to a folder.

    Other templates and end ids in the folder are removed, because they would be loaded as this
    tokenizer's. They are kept if the spec was read from a single file in this same folder, because
    they then probably belong to the same model.
    """
    removes_stale = spec.notes.unread_folder != folder.resolve()
    texts: dict[str, str | None] = dict.fromkeys(
        _old_templates(spec, folder) if removes_stale else ()
    )
    texts |= _templates(spec)
    if removes_stale or spec.config.eos_ids:
        texts |= _generation(spec, folder)
    # The keys are sorted, so that loading a folder and saving it again changes nothing.
    settings = texts[model_config.TOKENIZER_CONFIG] = _json(dict(sorted(_settings(spec).items())))
    unread = {} if removes_stale else read_matching(folder, [model_config.TOKENIZER_CONFIG])
    if any(content != settings.encode() for content in unread.values()):
        raise LoadError(
            f"cannot save in {folder}: the file was read without the "
            f"{model_config.TOKENIZER_CONFIG} beside it, which would be lost; "
            "load the whole folder, or save in another"
        )
    # tokenizer.json is written last, so that a new folder cannot be loaded before it is complete.
    texts[tokenizer_json.FILE] = tokenizer_json.serialize(spec)
    try:
        for name in texts:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LoadError(f"cannot save in {error.filename}: {error.strerror}") from None
    write_together({folder / name: text for name, text in texts.items()})


def _json(document: dict[str, Any]) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def _settings(spec: Spec) -> dict[str, Any]:
    """Return the contents of tokenizer_config.json."""
    config, vocabulary = spec.config, spec.vocabulary
    added = {token.content for token in vocabulary.added.values()}
    named = {role: spec.named_token(role.removesuffix("_token")) for role in model_config.ROLES}
    named |= config.named_tokens
    unnamed = [text for text in vocabulary.special if text not in named.values()]
    optional = {
        "additional_special_tokens": [text for text in unnamed if text in added],
        model_config.POSITIONS: spec.notes.context_length,
        "model_type": spec.notes.model_type,
        "model_max_length": config.max_length,
        "chat_control_tokens": config.chat_control_tokens,
        "sanitize_control_tokens": config.sanitize_control_tokens,
        "split_special_tokens": spec.defaults.split_special_tokens,
        # The generic class would not know a side that the old class implied.
        "padding_side": "left" if spec.padding_side == "left" else None,
    }
    return {
        **classes.settings(spec.notes.family),
        **{
            key: value for key, value in spec.notes.settings.items() if not _OUTDATED.fullmatch(key)
        },
        # Any other class would build a pipeline of its own.
        "tokenizer_class": "PreTrainedTokenizerFast",
        # Loading adds any named token that is missing, so only tokens that are still added are
        # named.
        **{role: text for role, text in named.items() if text in added},
        # A template can print a token that is null, but not one that is missing.
        **{role: None for role, text in spec.template_tokens().items() if not text},
        **{key: value for key, value in optional.items() if value},
        "added_tokens_decoder": {id: asdict(token) for id, token in vocabulary.added.items()},
    }


def _templates(spec: Spec) -> dict[str, str]:
    templates = {}
    for name, text in spec.config.chat_templates.items():
        if not re.fullmatch(r"\w[\w .-]{0,99}", name):
            raise LoadError(f"cannot save the chat template {name!r}: no file can have that name")
        path = model_config.NAMED_TEMPLATES.replace("*", name)
        templates[model_config.DEFAULT_TEMPLATE if name == "default" else path] = text
    return templates


def _old_templates(spec: Spec, folder: Path) -> list[str]:
    """Return the folder's template files that could be loaded with the saved tokenizer."""
    patterns = [model_config.DEFAULT_TEMPLATE, model_config.NAMED_TEMPLATES]
    # chat_template.json is read only if there is no other template.
    if not spec.config.chat_templates:
        patterns.append(model_config.PROCESSOR_TEMPLATE)
    return list(read_matching(folder, patterns))


def _generation(spec: Spec, folder: Path) -> dict[str, str | None]:
    """Return the folder's generation_config.json with the spec's end ids, keeping its other keys.

    The result is empty if the file needs no change. A text of None means that the file is removed.
    """
    name = model_config.GENERATION_CONFIG
    try:
        settings = {**json.loads(read_matching(folder, [name]).get(name, b"{}"))}
    except (ValueError, TypeError, RecursionError) as error:
        raise LoadError(f"cannot set the end ids in {folder / name}: {error}") from None
    if settings.pop("eos_token_id", None) is None and not spec.config.eos_ids:
        return {}
    if spec.eos_ids:
        settings["eos_token_id"] = sorted(spec.eos_ids)
    return {name: json.dumps(settings, indent=2) + "\n" if settings else None}
