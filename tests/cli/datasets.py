"""Writing small datasets, and reading shards back."""

import json

import pyarrow
import pyarrow.parquet

ODD_TEXTS = ["", " ", "Boil 2024 cups\r\n", "Thé 🍵 茶\0", "a<|endoftext|>b </s>", "Done.</s>"]


def write(path, records):
    """Write the kind of file that the name says. A record that is a str is a line as it stands."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path, row_group_size=4)
    else:
        lines = (each if isinstance(each, str) else json.dumps(each) for each in records)
        with pyarrow.output_stream(path) as file:
            file.write("".join(f"{line}\n" for line in lines).encode(errors="surrogateescape"))
    return path


def rows_in(folder):
    """Return each shard's rows, in the order of the shards' names."""
    return [
        pyarrow.parquet.read_table(path).to_pylist() for path in sorted(folder.glob("*.parquet"))
    ]
