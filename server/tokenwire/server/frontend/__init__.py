"""OpenAI's and Anthropic's APIs, in front of an inference server that takes and gives ids.

That server is the *upstream*. `calls` takes one request through these modules:

1. `apis/*/request` parses it into the values of `requests`, which are the same for every API.
2. `jobs` has `checking` tidy it and `prompts` render it, on the loop or in a worker.
3. `generation` asks the upstream, through `upstreams`, for each of the request's choices.
4. `choice` reads the ids into a `replies.Reply`. If the model must write something else, `steering`
   says how the reply goes on, and the upstream is asked again from there.
5. `apis/*/response` writes the replies, as events while they grow or whole at the end.
"""
