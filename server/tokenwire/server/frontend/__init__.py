"""Serves OpenAI's and Anthropic's APIs in front of an inference server that takes and returns ids.

That server is the *upstream*. `calls` takes one request through these modules:

1. `apis/*/request` parses the body into the values of `requests`, which every API shares.
2. `jobs` validates it with `checking` and renders it with `prompts`, on the loop or in a worker.
3. `generation` asks the upstream, through `upstreams`, for each of the request's choices.
4. `choice` reads the sampled ids into a `replies.Reply`. If the model must write something else,
   `steering` works out how the reply continues, and the upstream is asked again from there.
5. `apis/*/response` writes the replies, as events while they grow or as one body at the end.
"""
