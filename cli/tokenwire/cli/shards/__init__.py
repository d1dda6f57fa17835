"""Making token shards for `tokenwire prepare`: one for each input file.

- `plan` holds all that decides the output, and `folder` keeps the output safe to resume.
- `tokenizing` turns a block of records into a part of a shard, on any core.
- `parquet` and `megatron` encode those parts, and join them into files.
- `making` makes one shard, and `running` does that for many, here or on a Ray cluster.
"""
