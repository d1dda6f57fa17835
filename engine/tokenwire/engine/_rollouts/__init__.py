"""Records the ids that a model sampled while an agent talks to it in messages. It does no I/O.

A rollout is a tree of turns. A turn is one reply, with the ids that its prompt added to its parent.

- `keys` turns a conversation into the keys under which its turns are found again.
- `continuing` finds the turn that a conversation continues, and makes the prompt from its ids.
- `samples` joins the turns from the root to each leaf into a training sample.

Those three modules store no turns. `rollout` stores them in memory, and the server in a database.
"""
