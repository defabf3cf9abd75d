# From the root of the checkout: docker build --file deploy/Dockerfile --tag stream-nb:0.3.0.dev0 .
# For a model with `embed`, add: --build-arg EXTRAS=embed,fast,msk,registry,serve
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
ARG EXTRAS=fast,msk,registry,serve
WORKDIR /source
COPY constraints.txt pyproject.toml README.md ./
COPY stream_nb stream_nb
RUN python -m venv --without-pip /opt/stream-nb \
    && python -m pip --python /opt/stream-nb/bin/python install --no-cache-dir \
        --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE}
COPY --from=build /opt/stream-nb /opt/stream-nb
ENV PATH=/opt/stream-nb/bin:$PATH
# Kernels compiled for the builder's own processor would be compiled again on any other.
ENV XDG_CACHE_HOME=/var/cache NUMBA_CPU_NAME=generic
# An encoder from the Hub is downloaded into the one folder that can be written.
ENV HF_HOME=/var/cache/stream-nb/huggingface
RUN install --directory --owner 10001 --group 10001 /var/cache/stream-nb
USER 10001:10001
RUN python -m stream_nb.api.warm_up
# A volume starts as a copy of the folder, and stays writable in a read-only container.
VOLUME /var/cache/stream-nb
ENTRYPOINT ["stream-nb"]
CMD ["--help"]
