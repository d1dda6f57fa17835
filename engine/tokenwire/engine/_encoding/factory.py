"""Combines a call's options with a tokenizer's own settings to make an `Encoder`."""

from typing import TypedDict

from tokenwire.engine._encoding.encoder import Encoder
from tokenwire.engine._encoding.side import ReadSettings, SpaceCounter
from tokenwire.engine._keywords import refuse_keywords
from tokenwire.engine._layout import Layout, Slot, special
from tokenwire.engine._options import (
    OffsetUnit,
    Padding,
    Truncation,
    check_choice,
    check_kind,
    integer,
    optional_id,
)
from tokenwire.engine._pipeline.general import ALL_PLAIN, Pipeline
from tokenwire.engine._spec.spec import Spec


class EncodeOptions(TypedDict, total=False):
    """The keywords of `encode` and `encode_batch`. `EncoderFactory.__call__` has their defaults."""

    add_special_tokens: bool
    split_special_tokens: bool | None
    bos_id: int | None
    eos_id: int | None
    truncation: Truncation | None
    padding: Padding | None
    use_file_settings: bool
    offset_unit: OffsetUnit
    dropout_seed: int | None


class EncoderFactory:
    """Makes one tokenizer's encoders. It arranges the post-processor's layouts only once."""

    def __init__(self, spec: Spec, pipeline: Pipeline) -> None:
        self._spec, self._pipeline = spec, pipeline
        self._space_counter = SpaceCounter(spec.model)
        processor = spec.post_processor
        self._layouts = {
            (count, add): processor._arrange(bare, add) if processor else bare
            for count, bare in ((1, Layout.bare(1)), (2, Layout.bare(2)))
            for add in (False, True)
        }

    def __call__(
        self,
        *,
        aligned: bool = False,
        add_special_tokens: bool = True,
        split_special_tokens: bool | None = None,
        bos_id: int | None = None,
        eos_id: int | None = None,
        truncation: Truncation | None = None,
        padding: Padding | None = None,
        use_file_settings: bool = False,
        offset_unit: OffsetUnit = "char",
        dropout_seed: int | None = None,
        **unknown: object,
    ) -> Encoder:
        """Check the options, and return an encoder that applies them.

        `aligned` says that the caller will read more than ids. The others are `EncodeOptions`.
        """
        if unknown:
            refuse_keywords(unknown)
        check_choice("offset_unit", offset_unit, OffsetUnit)
        check_kind("truncation", truncation, Truncation)
        check_kind("padding", padding, Padding)
        bos_id, eos_id = optional_id("bos_id", bos_id), optional_id("eos_id", eos_id)
        spec, add = self._spec, bool(add_special_tokens)
        if use_file_settings:
            truncation, padding = truncation or spec.truncation, padding or spec.padding
        wrapped = bos_id is not None or eos_id is not None
        plain = ALL_PLAIN if spec.defaults.splits(split_special_tokens) else ()
        return Encoder(
            ReadSettings(self._pipeline, self._space_counter, plain, offset_unit, aligned),
            self._wrapping(bos_id, eos_id) if wrapped and add else self._layouts[1, add],
            None if wrapped else self._layouts[2, add],
            truncation and spec.with_truncation_side(truncation),
            padding and spec.with_pad_token(spec.with_padding_side(padding)),
            None if dropout_seed is None else integer("dropout_seed", dropout_seed),
            has_processor=spec.post_processor is not None,
        )

    def _wrapping(self, bos_id: int | None, eos_id: int | None) -> Layout:
        """Return a layout that has these ids around the text, in place of the post-processor's."""

        def end(id: int | None) -> tuple[Slot, ...]:
            return () if id is None else (special(self._spec.vocabulary.token_of(id) or "", id),)

        plain = self._layouts[1, False]
        return Layout([end(bos_id), *plain.groups, end(eos_id)], plain.trims)
