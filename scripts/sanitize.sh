#!/usr/bin/env bash
# Runs the kernel's tests under AddressSanitizer and UBSan, with warnings as errors. Needs gcc.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${VENV:-.venv}/bin/python

# A copy of the engine, ahead of the installed one, so that the usual build is left alone.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r engine/tokenwire "$copy"
gcc -std=gnu11 -O1 -g -shared -fPIC -DPy_LIMITED_API=0x030B0000 \
    -Wall -Wextra -Wshadow -Wconversion -Werror \
    -fsanitize=address,undefined -fno-sanitize-recover=all \
    -isystem "$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')" \
    engine/kernel/*.c -o "$copy/tokenwire/engine/_kernel.abi3.so"

# Python does not free everything at exit, so leaks are left to tests/integration/test_memory.py.
sanitized=(env PYTHONPATH="$copy" PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0
    LD_PRELOAD="$(gcc -print-file-name=libasan.so)" "$python")
"${sanitized[@]}" -c 'import tokenwire.engine._kernel as k; print(k.__file__)' | grep -qF "$copy"
"${sanitized[@]}" -m pytest --capture=sys tests/engine/pipeline \
    tests/engine/decoding/test_{compiled,stops}.py tests/engine/replies/test_passages.py \
    tests/engine/formats/test_{malformed,bad_files}.py "$@"
