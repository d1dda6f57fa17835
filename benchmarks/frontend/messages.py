"""The fields of vLLM's `GenerateStream` messages that the scripted engine reads or writes.

Only the numbers and types have to agree with vLLM's, since protobuf ignores the other fields.
"""

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto

# For each message, the number and type of each field. A type in a list is repeated.
_MESSAGES = {
    "Request": {
        "prompt": (4, "Ids"),
        "temperature": (5, "float"),
        "sampling": (6, "Sampling"),
        "decoding": (7, "Decoding"),
        "stopping": (8, "Stopping"),
        "response": (9, "Wanted"),
        "kv": (10, "Cache"),
        "priority": (12, "int32"),
        "engine_reasoning_gate": (18, "Gate"),
    },
    "Ids": {"ids": (1, ["uint32"])},
    "Sampling": {
        "top_k": (2, "uint32"),
        "top_p": (3, "float"),
        "min_p": (4, "float"),
        "seed": (5, "int64"),
    },
    "Decoding": {
        "presence_penalty": (1, "float"),
        "frequency_penalty": (2, "float"),
        "repetition_penalty": (3, "float"),
        "logit_bias": (4, ["Bias"]),
        "structured_output": (13, "Constraint"),
    },
    "Bias": {"id": (1, "uint32"), "bias": (2, "float")},
    "Constraint": {"json": (1, "string"), "json_object": (5, "bool")},
    "Stopping": {
        "max_new_tokens": (1, "uint32"),
        "min_new_tokens": (2, "uint32"),
        "stop_token_ids": (3, ["uint32"]),
        "ignore_eos": (6, "bool"),
    },
    "Wanted": {"output_logprobs": (6, "bool"), "output_candidates": (7, "Top")},
    "Top": {"top_n": (1, "uint32")},
    "Cache": {"cache_salt": (2, "string")},
    "Gate": {"reasoning_ended": (1, "bool")},
    "Response": {"prompt_info": (1, "Prompt"), "outputs": (2, "Output")},
    "Prompt": {"num_prompt_tokens": (1, "uint32"), "token_ids": (2, ["uint32"])},
    "Output": {
        "num_tokens": (3, "uint32"),
        "token_ids": (4, ["uint32"]),
        "logprobs": (5, ["float"]),
        "ranks": (6, ["uint32"]),
        "candidate_tokens": (7, ["Candidates"]),
        "finish_info": (8, "Finish"),
    },
    "Candidates": {"tokens": (1, ["Candidate"])},
    "Candidate": {"id": (1, "uint32"), "logprob": (2, "float"), "rank": (3, "uint32")},
    "Finish": {
        "num_output_tokens": (1, "uint32"),
        "finish_reason": (2, "uint32"),
        "stop_token_id": (3, "uint32"),
    },
}
FINISH_REASONS = {"length": 1, "stop": 2}


def _classes(*names: str) -> list[type]:
    # In proto2 every field records whether it was set, so a test can tell zero from absent.
    file = FileDescriptorProto(name="scripted.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            field = message.field.add(name=name, number=number, label="LABEL_OPTIONAL")
            if isinstance(kind, list):
                [kind], field.label = kind, field.LABEL_REPEATED
                field.options.packed = kind not in _MESSAGES
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


GenerateRequest, GenerateResponse = _classes("Request", "Response")
