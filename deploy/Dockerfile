# From the root of the checkout: docker build --file deploy/Dockerfile --tag stream-nb:0.1.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /source
COPY constraints.txt pyproject.toml README.md ./
COPY stream_nb stream_nb
RUN python -m venv --without-pip /opt/stream-nb \
    && python -m pip --python /opt/stream-nb/bin/python install --no-cache-dir \
        --constraint constraints.txt '.[fast,serve]'

FROM ${BASE}
COPY --from=build /opt/stream-nb /opt/stream-nb
# A worker uses one core. NumPy would start a thread for each of the host's.
ENV PATH=/opt/stream-nb/bin:$PATH OPENBLAS_NUM_THREADS=1
USER 10001:10001
ENTRYPOINT ["stream-nb"]
CMD ["--help"]
