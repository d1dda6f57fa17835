"""Generations whose text is known, and which hold something back at most steps."""

import random

WORDS = ["tea", "🍵", "日本語", "ST", "STO", "naïve", "🫖🫖", "\n", "Привет"]


def generation(reference, seed):
    """Ids, the config to decode them with, and the text. Odd seeds end on a stop string."""
    text = " ".join(random.Random(seed).choices(WORDS, k=16)) + " STO"
    config = {"prompt_ids": reference.encode("Say:").ids, "stop_strings": ["STOP"]}
    if seed % 2:
        return reference.encode(text + "P and more").ids, config, text.removesuffix("STO")
    return reference.encode(text).ids, config, text


async def decode_alone(client, ids, config):
    return "".join([text async for text in client.stream_text(ids, **config)])


async def decode_together(client, generations, before_step=None):
    texts = [""] * len(generations)
    live = dict(enumerate(ids for ids, _, _ in generations))
    async with client.decode_batch_stream() as batch:
        for key, (_, config, _) in enumerate(generations):
            batch.open(key, **config)
        turn = 0
        while live:
            if before_step:
                await before_step(turn)
            last = [key for key, ids in live.items() if turn == len(ids) - 1]
            step = await batch.step({key: ids[turn] for key, ids in live.items()}, close=last)
            for key, text in step.texts.items():
                texts[key] += text
            for key, finish in step.finishes.items():
                assert finish.error is None
                del live[key]
            turn += 1
    return texts
