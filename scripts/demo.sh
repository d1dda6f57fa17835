#!/usr/bin/env bash
# Run llama-server with Tokenwire in front of it, until Ctrl-C or until either of them exits.
# `make demo` installs both, converts a model and runs this.
#
#     scripts/demo.sh HUB_ID FILE.gguf [flags for tokenwire serve]
#
# PORT (8000), GRPC_PORT (50051) and UPSTREAM_PORT (8080) choose the ports, all on 127.0.0.1.
set -eu
cd "$(dirname "$0")/.."
[ $# -ge 2 ] || { echo "usage: $0 HUB_ID FILE.gguf [flags for tokenwire serve]" >&2; exit 2; }
model=$1 gguf=$2
shift 2
port=${PORT:-8000} grpc_port=${GRPC_PORT:-50051} upstream_port=${UPSTREAM_PORT:-8080}
bin=${VENV:-.venv}/bin
log=.tools/llama-server.log
export HF_HUB_DISABLE_TELEMETRY=1

fail() {
    echo "demo: $1" >&2
    exit 1
}

# Another program on one of the ports would otherwise be mistaken for a server that is ready.
require_free() {
    "$bin/python" -c 'import socket, sys; socket.create_server(("127.0.0.1", int(sys.argv[1])))' \
        "$2" 2>/dev/null || fail "cannot listen on port $2: set $1 to a free port"
}

require_running() {
    if ! kill -0 "$llama" 2>/dev/null; then
        tail -n 20 "$log" >&2
        fail "llama-server has exited, and its log is $log"
    fi
    kill -0 "$tokenwire" 2>/dev/null || fail "tokenwire has exited"
}

wait_until_ready() {
    until curl --silent --fail --noproxy '*' --max-time 2 "http://127.0.0.1:$1/health" >/dev/null; do
        require_running
        sleep 0.2
    done
}

stop() {
    trap '' INT TERM HUP
    for pid in $tokenwire $llama; do
        kill "$pid" 2>/dev/null || true
    done
    wait 2>/dev/null
}

command -v curl >/dev/null || fail "curl is not installed"
require_free PORT "$port"
require_free GRPC_PORT "$grpc_port"
require_free UPSTREAM_PORT "$upstream_port"

llama='' tokenwire=''
trap stop EXIT
trap 'exit 0' INT TERM HUP

# Each server gets a process group of its own, so that Ctrl-C reaches only this script. Both take a
# second signal as an order to exit at once.
set -m
.tools/bin/llama-server --model "$gguf" --host 127.0.0.1 --port "$upstream_port" --offline \
    </dev/null >"$log" 2>&1 &
llama=$!
"$bin/tokenwire" serve --tokenizer "$model" --listen "127.0.0.1:$grpc_port" \
    --http-listen "127.0.0.1:$port" --drain-timeout 2 \
    --upstream "http://127.0.0.1:$upstream_port" --upstream-api llama.cpp "$@" </dev/null &
tokenwire=$!
set +m

wait_until_ready "$upstream_port"
wait_until_ready "$port"
cat <<EOF

Ready. Chat with the model from another terminal, and press Ctrl-C here to stop.

curl http://127.0.0.1:$port/v1/chat/completions -H 'content-type: application/json' -d '{
  "model": "$model",
  "messages": [{"role": "user", "content": "What is the capital of France?"}],
  "max_tokens": 100,
  "temperature": 0.2
}'

EOF

# The bash that macOS ships has no `wait -n`.
while require_running; do
    sleep 0.5
done
