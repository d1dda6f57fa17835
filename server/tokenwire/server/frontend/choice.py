"""Turns the sampled ids of one of a request's choices into a reply. It does no I/O.

Most choices take one request to the upstream. A further request follows if the model writes
something that the caller does not allow, or uses up its budget for reasoning. Suppose that the
caller requires a call:

    first request    the model writes   <think>Hm</think>I would rather talk
    `steer`          keeps              <think>Hm</think>
    second request   starts from        <think>Hm</think><tool_call>{"name": "

Text such as `I would rather talk` is *unwanted*, and the ids of `<tool_call>{"name": "` are
*forced*. The listener never sees text that may still be discarded.
"""

import math
from array import array
from collections.abc import Sequence
from enum import Enum, auto

from tokenwire.engine import ChatDelta, ChatPart, ChatStream, Tokenizer, ToolCallDelta
from tokenwire.engine.unstable import fresh_call_id
from tokenwire.server.frontend.building import ReplyBuilder
from tokenwire.server.frontend.errors import upstream_failure
from tokenwire.server.frontend.logprobs import LogprobCollector
from tokenwire.server.frontend.replies import (
    Reply,
    ReplyBlock,
    ReplyListener,
    invalidating_suffix,
)
from tokenwire.server.frontend.requests import PreparedRequest
from tokenwire.server.frontend.sampled import SampledIds
from tokenwire.server.frontend.steering import Steering
from tokenwire.server.frontend.upstreams.protocol import UpstreamStep

# If a model may call a tool instead of writing JSON, this many ids of prose may precede the call.
_LONGEST_PREAMBLE = 256
# After the only call that it may make, a rollout's model gets this many ids to end its turn itself.
_TOKENS_AFTER_ONLY_CALL = 64


class _HaltReason(Enum):
    """Why the choice wants no more ids from the current upstream request."""

    # The reply is complete.
    FINISHED = auto()
    # The model has not written the call or the JSON that it must, so that will be forced.
    UNWANTED = auto()
    # The model has used up its budget for reasoning, so its reasoning will be closed.
    OUT_OF_BUDGET = auto()


class Choice:
    """The state of one reply while it is generated.

    For each upstream request, call `begin`, and then `add` until `halt` is set. Unless the reply is
    finished by then, call `steer` and start again.
    """

    def __init__(
        self,
        index: int,
        tokenizer: Tokenizer,
        request: PreparedRequest,
        listener: ReplyListener,
        max_reply_bytes: int,
    ) -> None:
        options = request.options
        self.reply = Reply(index)
        # The reply's ids so far, sampled and forced.
        self.ids = array("i")
        # For a rollout, the mask and the logprobs of those ids.
        self.sampled = SampledIds() if options.is_recorded else None
        # The ids to give as the prompt to the chat stream that reads the next upstream request.
        self.context = request.prompt_end
        # Why the current upstream request must end. It is None while more ids are wanted.
        self.halt: _HaltReason | None = None
        # Whether the upstream must constrain the current request to the caller's JSON schema.
        self.follows_schema = False
        self._tokenizer, self._tool_choice = tokenizer, options.tool_choice
        # The most ids that the reply may have, and the most of those that may be reasoning.
        self._limit = request.limit
        self._budget = math.inf if options.reasoning_budget is None else options.reasoning_budget
        self._logprobs = None
        if options.top_logprobs is not None:
            self._logprobs = LogprobCollector(tokenizer, options, max_reply_bytes // options.n)
        self._builder = ReplyBuilder(self.reply, listener, self._logprobs)

        self._stream: ChatStream
        # Three positions in `ids`: the end of the ids that the stream has assigned to a part, the
        # end of the reasoning, and the end of the ids that stay if unwanted text ends the reply.
        self._parts_end = self._reasoning_end = self._wanted_end = 0
        # Whether an allowed call has begun.
        self._has_call = False
        # Whether the token limit ended the reply.
        self._hit_limit = False
        # Whether parallel calls are off and the one call is over, so any more text is unwanted.
        self._has_made_only_call = False

        has_tools = bool(request.tools_json)
        self._steering = Steering(tokenizer, request.prompt_end, has_tools=has_tools)
        # The texts that are still to be forced, one for each further upstream request.
        self._openings = iter(request.openings)
        # Whether content goes into the reply. It never does if a call is required. If JSON is
        # required, it does once the upstream follows the schema.
        self._wants_content = not request.openings
        # Whether an opening has been forced.
        self._is_forced = False
        # The position in `ids` at which the last restart began, just after the closed reasoning.
        self._restart_at: int | None = None
        # The forced ids that follow that position in the next upstream request.
        self._opening: list[int] = []
        # A *preamble* is prose before a call, where the caller asked for JSON or a call. This is
        # how many more of its ids are tolerated.
        may_call = has_tools and options.tool_choice.mode == "auto"
        self._preamble_tokens_left = _LONGEST_PREAMBLE if options.schema and may_call else 0
        # Whether the model is writing such prose, and a call may still follow.
        self._is_in_preamble = False

        # If the model can write nothing but JSON, a first request without the schema is wasted.
        if options.schema and not (has_tools or self._steering.can_reason):
            self.halt = _HaltReason.UNWANTED
            self.steer()

    @property
    def remaining_tokens(self) -> int:
        """The number of ids that the reply may still gain."""
        return self._limit - self.reply.token_count

    def begin(self, stream: ChatStream) -> None:
        """Start an upstream request: adopt the new stream that reads it, and add the forced ids."""
        self._stream, self.halt = stream, None
        self._parts_end = self._wanted_end = len(self.ids)
        if self.remaining_tokens <= len(self._opening):
            self._hit_limit = True
            self._finish()
            return
        if self.sampled:
            self.sampled.replace_from(len(self.ids), len(self._opening))
        self._read(UpstreamStep(self._opening))

    def add(self, step: UpstreamStep) -> None:
        """Take ids that the upstream has sampled. Any ids after a halt are ignored."""
        if self.sampled:
            self.sampled.add_sampled(step)
        self._read(step)

    def _read(self, step: UpstreamStep) -> None:
        """Feed sampled or forced ids to the stream, one at a time, until the choice halts."""
        reply, stream = self.reply, self._stream
        reply.token_count += step.unreported_ids
        if self._logprobs:
            self._logprobs.add(step)
        for id in step.ids:
            self.ids.append(id)
            reply.token_count += 1
            self._take(stream.step(id))
            if stream.finish or reply.token_count >= self._limit:
                self._end_request(hit_limit=not stream.finish)
            if self.halt:
                return
        if step.finish:
            # The reader must be told that the model ended its reply. The upstream may have left out
            # the id for that, or may have stopped at an id that the tokenizer does not list.
            if step.finish == "stop" and (end_ids := self._tokenizer.eos_ids):
                self._take(stream.step(end_ids[0]))
            self._end_request(hit_limit=step.finish == "length")

    def steer(self) -> None:
        """Discard the ids after the reasoning, and choose the forced ids that come next.

        Call this after an upstream request that did not finish the reply. It raises if every
        opening has already been forced in vain.
        """
        if self._restart_at is None or self._reasoning_end > self._restart_at:
            kept, closing = self._steering.after_reasoning(self.ids.tolist(), self._reasoning_end)
            self._replace_from(kept, closing)
            self._restart_at = len(self.ids)
        self._replace_from(self._restart_at)
        # The next request starts between two sections, so the reader needs no context, and the
        # decoder needs only the last id.
        self.context = self.ids[-1:].tolist() or self.context[-1:]
        if self._logprobs:
            self._logprobs.forget()
        self._is_in_preamble = self._hit_limit = False
        if self.halt is _HaltReason.OUT_OF_BUDGET:
            self._budget = math.inf
            return
        if (opening := next(self._openings, None)) is None:
            raise upstream_failure("error", "did not go on with the call that it was made to start")
        self._opening, self._is_forced = self._steering.opening(self.ids, opening), True
        self._wants_content = self.follows_schema = self._tool_choice.mode != "required"

    def _replace_from(self, kept: int, forced: Sequence[int] = ()) -> None:
        """Keep only the first `kept` ids, and append the forced ids to them."""
        self.reply.token_count += kept + len(forced) - len(self.ids)
        self.ids[kept:] = array("i", forced)
        if self.sampled:
            self.sampled.replace_from(kept, len(forced))

    def _take(self, delta: ChatDelta) -> None:
        """Add the wanted parts of a delta to the reply, and halt at an unwanted part."""
        for part in delta.parts:
            if self.halt:
                return
            self._parts_end += part.token_count
            if self._logprobs:
                self._logprobs.place(part.token_count, is_content=part.kind == "content")
            if self._has_made_only_call and part.text:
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
            # A part without text is a marker. It is kept if it closes a call or, before the first
            # call, if it closes the reasoning.
            closable = "tool_call" if self._has_call else "reasoning"
            if part.text or part.kind == closable:
                self._wanted_end = self._parts_end

    def _may_be_preamble(self, part: ChatPart) -> bool:
        """Return whether a call may still follow this prose. The caller never gets the prose."""
        starts_answer = not self._is_in_preamble and part.text.startswith(("{", "[", "`"))
        self._preamble_tokens_left -= part.token_count
        self._is_in_preamble = self._preamble_tokens_left > 0 and not (
            starts_answer or self._has_call
        )
        return self._is_in_preamble

    def _take_reasoning(self, part: ChatPart) -> None:
        """Add reasoning to the reply. Halt if it exceeds the budget, or a call has been forced."""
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
            self.halt = _HaltReason.OUT_OF_BUDGET

    def _take_call(self, call: ToolCallDelta, arguments: str) -> None:
        """Add a piece of a call to the reply, or halt if that call is not allowed."""
        allowed, block = self._tool_choice.names, self._builder.block
        if call.name is not None and not (block and block.kind == "tool_call"):
            if self._has_made_only_call or (allowed is not None and call.name not in allowed):
                self._stop_at_unwanted()
                return
            self._has_call = True
            block = self._builder.open(ReplyBlock("tool_call", id=fresh_call_id(), name=call.name))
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
                self._has_made_only_call = True
                ending = _TOKENS_AFTER_ONLY_CALL if self.sampled else 0
                self._limit = min(self._limit, self.reply.token_count + ending)

    def _stop_at_unwanted(self) -> None:
        """Halt at text that the model must not write.

        If the reply already has a call, or needs nothing forced, it ends before that text.
        """
        if self._has_call or self._wants_content:
            self._replace_from(self._wanted_end)
            if self._has_call and self.reply.blocks[-1].kind == "tool_call":
                self._replace_from(*self._steering.after_calls(self.ids.tolist()))
            self._finish()
        else:
            self.halt = _HaltReason.UNWANTED

    def _end_request(self, *, hit_limit: bool) -> None:
        """End the upstream request, because the model ended its reply or hit a token limit."""
        if self.halt is _HaltReason.FINISHED:
            return
        reasoning_end = self._reasoning_end
        # Ids that will be discarded do not use up the limit.
        is_discarded = self.halt is _HaltReason.UNWANTED or (
            self._is_in_preamble and not self._has_call
        )
        self._hit_limit = hit_limit and not (is_discarded or self._has_made_only_call)
        self._take(self._stream.close())
        if self._hit_limit or self._has_call or self._wants_content:
            self._finish()
        else:
            # The id that ended the reply is counted in the last part, but must not be kept.
            self._reasoning_end = min(reasoning_end, len(self.ids) - 1)
            self.halt = _HaltReason.UNWANTED

    def _finish(self) -> None:
        if self.halt is not _HaltReason.FINISHED:
            self.halt, ending = _HaltReason.FINISHED, self._stream.finish
            self._builder.finish(ending.stop_string if ending else None, hit_limit=self._hit_limit)
