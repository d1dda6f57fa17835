"""Our templates for DeepSeek V4 and V4.1 beside deepseek-recipe, their makers' own renderer."""

from random import Random

import deepseek_recipe as recipe
import pytest

from tests.coded_models import agent_chat, coded_model
from tests.engine.chat.support import says

MODELS = {
    "deepseek_v4": ("DeepSeek-V4-Pro", recipe.DeepseekV4Encoding),
    "deepseek_v41": ("DeepSeek-V4.1-Flash", recipe.DeepseekV41Encoding),
}


@pytest.mark.parametrize("model_type", MODELS)
@pytest.mark.parametrize("effort", [None, "none", "low", "high", "max"])
def test_a_chat_gets_the_makers_prompt(model_type, effort):
    name, encoding = MODELS[model_type]
    random, keywords = Random(effort), {"reasoning_effort": effort} if effort else {}
    for _ in range(100):
        chat = agent_chat(random, with_parts=True)
        for message in chat["messages"]:
            if message["role"] == "assistant":  # The recipe insists on it.
                message.setdefault("reasoning_content", "Hm.")
        if chat["messages"][-1]["role"] == "user" and random.random() < 0.3:
            chat["messages"] += [says("system", "Be brief."), says("user", "More")]
        request = recipe.ChatCompletionRequest({"model": name, **chat, **keywords})
        conversation = request.convert(recipe.ConversionOptions()).conversation
        ours = coded_model(model_type).render_chat(
            chat["messages"], tools=chat.get("tools"), template_kwargs=keywords
        )
        assert ours.text == encoding().render_conversation(conversation).prompt, chat
