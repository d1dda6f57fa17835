"""Makes the token shards of `tokenwire prepare`, one for each input file.

- `plan` holds everything that decides the output, and `folder` keeps the output safe to resume.
- `tokenizing` turns a block of records into `rows` of ids, on any core.
- `parquet` (with `thrift`) and `megatron` encode those rows, and join the blocks into files.
- `making` makes one shard, and `running` makes many, on this machine or on a Ray cluster.
"""
