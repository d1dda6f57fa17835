"""Running the jobs of vLLM's routes in this process."""

import json
from functools import cache

import pytest

from tests.engine.chat.support import chatting
from tokenwire.server.core.catalog import Entry
from tokenwire.server.core.routes import RequestContext
from tokenwire.server.core.tasks import Task
from tokenwire.server.errors import StatusError

printing = cache(chatting)


def answer(job, tokenizer, body, max_model_len=None):
    context = RequestContext("m", "m", None, 100, max_model_len)
    task = Task(job, Entry(tokenizer, 2**24), json.dumps(body).encode(), (context,))
    return json.loads(task.run()[0])


def prompt(job, tokenizer, body):
    return tokenizer.decode(answer(job, tokenizer, body)["token_ids"], skip_special_tokens=False)


def shown(job, expression, body, more=""):
    """Return the value that an expression has in a template. `more` is added to its source."""
    source = f"{{{{ {expression} | default('unset') | tojson }}}}{more}"
    return json.loads(prompt(job, printing(source), body))


def refused_field(job, body, tokenizer=None, max_model_len=None):
    with pytest.raises(StatusError) as caught:
        answer(job, tokenizer or printing("{{ messages }}"), body, max_model_len)
    return caught.value.field
