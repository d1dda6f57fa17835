"""What `tokenwire prepare` does to text, as short scripts that hold the whole file in memory.

python -m benchmarks.prepare.by_hand ENGINE INPUT OUTPUT MODEL EOS_ID
"""

import sys

import numpy
import pyarrow
import pyarrow.json
import pyarrow.parquet


def _encode_flat(source: str, model: str):
    from tokenwire import Tokenizer

    if source.endswith(".parquet"):
        table = pyarrow.parquet.ParquetFile(source).read(["text"])
    else:
        table = pyarrow.json.read_json(source)
    texts = table["text"].to_pylist()
    ids, lengths = Tokenizer.from_pretrained(model).encode_flat(texts, split_special_tokens=True)
    return numpy.frombuffer(ids, numpy.int32), numpy.frombuffer(lengths, numpy.int32)


def _gigatoken(source: str, model: str):
    """It reads both kinds of file by itself, which is its fastest way."""
    import gigatoken

    kind = gigatoken.ParquetFileSource if source.endswith(".parquet") else gigatoken.JsonlFileSource
    layout = gigatoken.Tokenizer(f"{model}/tokenizer.json").encode_files(kind([source])).layout
    return layout.content.data.view(numpy.int32), numpy.diff(layout.offsets.data)


def _int32(numbers):
    """`pyarrow.array` would import pandas, and that time would count."""
    return pyarrow.Array.from_buffers(
        pyarrow.int32(), len(numbers), [None, pyarrow.py_buffer(numbers)]
    )


def main(engine: str, source: str, output: str, model: str, eos: str) -> None:
    ids, lengths = {"encode_flat": _encode_flat, "gigatoken": _gigatoken}[engine](source, model)
    ids = numpy.insert(ids, lengths.cumsum(), int(eos))
    offsets = numpy.concatenate([[0], (lengths + 1).cumsum()]).astype(numpy.int32)
    rows = pyarrow.ListArray.from_arrays(_int32(offsets), _int32(ids))
    pyarrow.parquet.write_table(
        pyarrow.Table.from_arrays([rows], names=["input_ids"]),
        output,
        compression="zstd",
        use_dictionary=False,
        write_statistics=False,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
