"""Reading datasets, a block at a time, so that memory does not grow with a file.

- `inputs` finds the files that a command line names.
- `blocks` cuts a file of JSON Lines into blocks, and `parquet` a Parquet file.
- `records` finds the text or the chat in each record, and `chats` puts a chat in OpenAI's shape.
- `jobs` works on the records of one block, and `faults` names the bad ones.
- `reader` runs a job on every block, for `count`, `encode` and `chunk`.

Only Parquet and compressed files need pyarrow.
"""
