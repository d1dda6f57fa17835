# docker build -t tokenwire --build-arg TOKENIZER=openai-community/gpt2 .
# docker run --rm -p 127.0.0.1:50051:50051 -p 127.0.0.1:8000:8000 tokenwire
ARG PYTHON=3.13

FROM python:${PYTHON} AS build
WORKDIR /src
COPY . /src
# The import fails the build if the optional C kernel did not compile.
RUN python -m venv /opt/tokenwire \
    && /opt/tokenwire/bin/pip install --no-cache-dir --constraint constraints.txt ".[otel]" \
    && /opt/tokenwire/bin/python -c "import tokenwire.engine._kernel" \
    && mkdir /opt/tokenwire/hub

# A Hub id to bake in. For a gated one, add: --secret id=hf_token,env=HF_TOKEN
ARG TOKENIZER=""
RUN --mount=type=secret,id=hf_token \
    [ -z "$TOKENIZER" ] || HF_HOME=/opt/tokenwire/hub HF_TOKEN_PATH=/run/secrets/hf_token \
    /opt/tokenwire/bin/tokenwire inspect "$TOKENIZER"

FROM python:${PYTHON}-slim
COPY --from=build /opt/tokenwire /opt/tokenwire
# The server may write nowhere else, and needs to here only to download a tokenizer.
RUN chown -R 10001:10001 /opt/tokenwire/hub
ARG TOKENIZER=""
# These are defaults, so that a config file can override them too.
ENV PATH=/opt/tokenwire/bin:$PATH \
    HF_HOME=/opt/tokenwire/hub \
    HF_HUB_OFFLINE=${TOKENIZER:+1} \
    TOKENWIRE_DEFAULT_TOKENIZER=$TOKENIZER \
    TOKENWIRE_DEFAULT_LISTEN=0.0.0.0:50051 \
    TOKENWIRE_DEFAULT_HTTP_LISTEN=0.0.0.0:8000 \
    TOKENWIRE_DEFAULT_LOG_FORMAT=json
USER 10001:10001
EXPOSE 50051 8000
HEALTHCHECK --interval=15s --start-period=60s CMD ["tokenwire", "health"]
ENTRYPOINT ["tokenwire"]
CMD ["serve"]
