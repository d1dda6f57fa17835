"""Reads datasets a block of records at a time, so that memory does not grow with a file's size.

- `options` declares the flags, and `inputs` finds the files that a command line names.
- `blocks` splits a file of JSON Lines into blocks, and `parquet` splits a Parquet file.
- `records` finds the text or the chat in each record, and `chats` converts a chat to OpenAI's
  format. `columns` is a faster way to get the texts of a block that has nothing else.
- `jobs` processes the records of one block, and `faults` reports the bad ones.
- `reader` runs a job on every block, for `count`, `encode` and `chunk`.

Only Parquet and compressed files need pyarrow.
"""
