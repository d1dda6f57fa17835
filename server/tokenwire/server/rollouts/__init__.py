"""Records the front end's calls as rollouts, in an SQLite database.

A serving process keeps nothing of a rollout between calls, so any process can take its next turn.
The event loop never touches the database: workers read it, and one thread writes it.

1. `jobs` finds the turn that a request continues and makes its prompt, in a worker.
2. `recording` generates as the front end does, and has `writing` commit the new turns.
3. `export` turns a rollout into training samples, in workers, a batch at a time.

`database` defines the file's format, and `reading` and `writing` have the queries.
"""
