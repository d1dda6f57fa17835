#!/bin/sh
# Generate the typed Python stubs from the proto, beside it or under the folder given.
# `make stubs` installs the generator and runs this.
set -eu
cd "$(dirname "$0")/.."
bin=.tools/generator/bin
out=${1:-protos}

"$bin/python" -m grpc_tools.protoc -Iprotos \
    --plugin=protoc-gen-mypy="$bin/protoc-gen-mypy" \
    --plugin=protoc-gen-mypy_grpc="$bin/protoc-gen-mypy_grpc" \
    --python_out="$out" --grpc_python_out="$out" \
    --mypy_out="quiet:$out" --mypy_grpc_out="quiet:$out" \
    protos/tokenwire/v1/tokenizer.proto
