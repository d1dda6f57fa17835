"""One choice of a request: sampled ids in, a reply out. No I/O.

A choice is generated in *legs*, each of which is one request to the upstream. Most have one leg.
Another follows when the model writes what it must not, or has used up its budget for reasoning.
Nothing is told to the listener until it is sure to stay.
"""

import math
from array import array
from collections.abc import Sequence
from enum import Enum, auto

from tokenwire.engine import ChatDelta, ChatPart, ChatStream, Tokenizer, ToolCallDelta
from tokenwire.engine.unstable import fresh_call_id
from tokenwire.server.frontend.building import ReplyBuilder
from tokenwire.server.frontend.errors import upstream_failure
from tokenwire.server.frontend.logprobs import Logprobs
from tokenwire.server.frontend.replies import (
    Block,
    Reply,
    ReplyListener,
    invalidating_suffix,
)
from tokenwire.server.frontend.requests import Prepared
from tokenwire.server.frontend.sampled import SampledIds
from tokenwire.server.frontend.steering import Steering
from tokenwire.server.frontend.upstreams.protocol import Step

# Where a model may call a tool in place of writing JSON, this many ids of prose may come first.
_LONGEST_PREAMBLE = 256
# After the only call that it may make, a rollout's model gets this many ids to end its turn itself.
_LONGEST_ENDING = 64


class _Halt(Enum):
    """Why a leg is over."""

    FINISHED = auto()
    UNWANTED = auto()
    OUT_OF_BUDGET = auto()


class Choice:
    """Drive it leg by leg: `begin`, then `add` until it halts, then `steer` unless it finished."""

    def __init__(
        self,
        index: int,
        tokenizer: Tokenizer,
        request: Prepared,
        listener: ReplyListener,
        max_reply_bytes: int,
    ) -> None:
        options = request.options
        self.reply = Reply(index)
        # The reply's ids so far, sampled and forced.
        self.ids = array("i")
        self.sampled = SampledIds() if options.is_recorded else None
        # The ids that a stream must be given as its prompt, to read the next leg.
        self.context = request.prompt_end
        self.halt: _Halt | None = None
        # Whether this leg is to follow the request's JSON schema.
        self.follows_schema = False
        self._tokenizer, self._tool_choice = tokenizer, options.tool_choice
        self._limit = request.limit
        self._budget = math.inf if options.reasoning_budget is None else options.reasoning_budget
        self._logprobs = None
        if options.top_logprobs is not None:
            self._logprobs = Logprobs(tokenizer, options, max_reply_bytes // options.n)
        self._builder = ReplyBuilder(self.reply, listener, self._logprobs)

        self._stream: ChatStream
        # Positions in `ids`: the end of those that belong to a part, of those of reasoning, and of
        # those that stay if something unwanted ends the reply.
        self._parts_end = self._reasoning_end = self._wanted_end = 0
        self._has_call = self._is_cut = False
        self._has_its_only_call = False

        has_tools = bool(request.tools_json)
        self._steering = Steering(tokenizer, request.prompt_end, has_tools=has_tools)
        self._openings = iter(request.openings)
        self._wants_content, self._is_forced = not request.openings, False
        # Where the last cut left the reply, and the forced ids that start the next leg from there.
        self._cut_at: int | None = None
        self._opening: list[int] = []
        # How many more ids of unwanted content may be the preamble to a call.
        may_call = has_tools and options.tool_choice.mode == "auto"
        self._preamble_room = _LONGEST_PREAMBLE if options.schema and may_call else 0
        self._is_in_preamble = False

        # With nothing to write but JSON, a first leg without the schema would be wasted.
        if options.schema and not (has_tools or self._steering.can_reason):
            self.halt = _Halt.UNWANTED
            self.steer()

    @property
    def room(self) -> int:
        """How many more ids the reply may have."""
        return self._limit - self.reply.token_count

    def begin(self, stream: ChatStream) -> None:
        """Start a leg, whose ids this new stream is to read."""
        self._stream, self.halt = stream, None
        self._parts_end = self._wanted_end = len(self.ids)
        if self.room <= len(self._opening):
            self._is_cut = True
            self._finish()
            return
        if self.sampled:
            self.sampled.replace_from(len(self.ids), len(self._opening))
        self._read(Step(self._opening))

    def add(self, step: Step) -> None:
        """Take what the upstream has sampled. Ids that come after the leg's end are ignored."""
        if self.sampled:
            self.sampled.add_sampled(step)
        self._read(step)

    def _read(self, step: Step) -> None:
        reply, stream = self.reply, self._stream
        reply.token_count += step.unreported_ids
        if self._logprobs:
            self._logprobs.add(step)
        for id in step.ids:
            self.ids.append(id)
            reply.token_count += 1
            self._take(stream.step(id))
            if stream.finish or reply.token_count >= self._limit:
                self._end(is_cut=not stream.finish)
            if self.halt:
                return
        if step.finish:
            # The reader must know that the model ended its reply, and the upstream's id for that
            # may be missing, or may not be one of ours.
            if step.finish == "stop" and (end_ids := self._tokenizer.eos_ids):
                self._take(stream.step(end_ids[0]))
            self._end(is_cut=step.finish == "length")

    def steer(self) -> None:
        """Cut the reply back after a leg that did not finish it, and choose how it goes on."""
        if self._cut_at is None or self._reasoning_end > self._cut_at:
            kept, closing = self._steering.after_reasoning(self.ids.tolist(), self._reasoning_end)
            self._replace_from(kept, closing)
            self._cut_at = len(self.ids)
        self._replace_from(self._cut_at)
        # The leg starts between two sections, so only the decoder needs anything of the past.
        self.context = self.ids[-1:].tolist() or self.context[-1:]
        if self._logprobs:
            self._logprobs.forget()
        self._is_in_preamble = self._is_cut = False
        if self.halt is _Halt.OUT_OF_BUDGET:
            self._budget = math.inf
            return
        if (opening := next(self._openings, None)) is None:
            raise upstream_failure("error", "did not go on with the call that it was made to start")
        self._opening, self._is_forced = self._steering.opening(self.ids, opening), True
        self._wants_content = self.follows_schema = self._tool_choice.mode != "required"

    def _replace_from(self, kept: int, forced: Sequence[int] = ()) -> None:
        """Keep only the first ids, and put others after them."""
        self.reply.token_count += kept + len(forced) - len(self.ids)
        self.ids[kept:] = array("i", forced)
        if self.sampled:
            self.sampled.replace_from(kept, len(forced))

    def _take(self, delta: ChatDelta) -> None:
        for part in delta.parts:
            if self.halt:
                return
            self._parts_end += part.token_count
            if self._logprobs:
                self._logprobs.place(part.token_count, is_content=part.kind == "content")
            if self._has_its_only_call and part.text:
                self._stop_at_unwanted()
            elif part.kind == "reasoning":
                self._take_reasoning(part)
            elif part.kind == "tool_call":
                for call in delta.tool_calls:
                    if call.index == part.index:
                        self._take_call(call, part.text)
            elif part.text and self._wants_content:
                self._builder.write("content", part.text)
            elif part.text and not self._may_be_preamble(part):
                self._stop_at_unwanted()
            # Markers have no text. They stay if they close a call or, before any, the reasoning.
            closable = "tool_call" if self._has_call else "reasoning"
            if part.text or part.kind == closable:
                self._wanted_end = self._parts_end

    def _may_be_preamble(self, part: ChatPart) -> bool:
        """Whether a call may still follow this prose, which is dropped either way."""
        starts_answer = not self._is_in_preamble and part.text.startswith(("{", "[", "`"))
        self._preamble_room -= part.token_count
        self._is_in_preamble = self._preamble_room > 0 and not (starts_answer or self._has_call)
        return self._is_in_preamble

    def _take_reasoning(self, part: ChatPart) -> None:
        if self._is_forced and not self._wants_content:
            if part.text:
                self._stop_at_unwanted()
            return
        self.reply.reasoning_tokens += part.token_count
        self._reasoning_end = self._parts_end
        if part.text and self._budget:
            self._builder.write("reasoning", part.text)
        is_spent = self.reply.reasoning_tokens >= self._budget
        if is_spent and part.text and not self._stream.finish:
            self.halt = _Halt.OUT_OF_BUDGET

    def _take_call(self, call: ToolCallDelta, arguments: str) -> None:
        allowed, block = self._tool_choice.names, self._builder.block
        if call.name is not None and not (block and block.kind == "tool_call"):
            if self._has_its_only_call or (allowed is not None and call.name not in allowed):
                self._stop_at_unwanted()
                return
            self._has_call = True
            block = self._builder.open(Block("tool_call", id=fresh_call_id(), name=call.name))
        if not block or block.kind != "tool_call":
            return
        if call.invalid_text is not None:
            block.invalid_text = call.invalid_text
            arguments += invalidating_suffix(block.text + arguments)
        if arguments:
            self._builder.write("tool_call", arguments)
        if call.complete or call.invalid_text is not None:
            block.written_id = call.written_id
            self._builder.close()
            if not self._tool_choice.is_parallel:
                self._has_its_only_call = True
                ending = _LONGEST_ENDING if self.sampled else 0
                self._limit = min(self._limit, self.reply.token_count + ending)

    def _stop_at_unwanted(self) -> None:
        """Stop at something that the model must not write."""
        if self._has_call or self._wants_content:
            self._replace_from(self._wanted_end)
            if self._has_call and self.reply.blocks[-1].kind == "tool_call":
                self._replace_from(*self._steering.after_calls(self.ids.tolist()))
            self._finish()
        else:
            self.halt = _Halt.UNWANTED

    def _end(self, *, is_cut: bool) -> None:
        """End the leg, because the model has ended it or a limit has cut it short."""
        if self.halt is _Halt.FINISHED:
            return
        reasoning_end = self._reasoning_end
        # Ids that will be discarded do not use up the limit.
        is_discarded = self.halt is _Halt.UNWANTED or (self._is_in_preamble and not self._has_call)
        self._is_cut = is_cut and not (is_discarded or self._has_its_only_call)
        self._take(self._stream.close())
        if self._is_cut or self._has_call or self._wants_content:
            self._finish()
        else:
            # The id that ended the reply is placed in the last part, and must not be kept.
            self._reasoning_end = min(reasoning_end, len(self.ids) - 1)
            self.halt = _Halt.UNWANTED

    def _finish(self) -> None:
        if self.halt is not _Halt.FINISHED:
            self.halt, ending = _Halt.FINISHED, self._stream.finish
            self._builder.finish(ending.stop_string if ending else None, is_cut=self._is_cut)
