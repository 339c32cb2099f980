# Any Debian-like image with Python 3.14 or later, and pip.
ARG BASE=docker.io/library/python:3.15-slim-trixie

FROM ${BASE} AS wheel
WORKDIR /source
COPY pyproject.toml README.md ./
COPY service service
RUN python -m pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM ${BASE} AS environment
COPY locks/runtime.txt /runtime.txt
RUN python -m venv --without-pip /opt/venv \
 && python -m pip --python /opt/venv/bin/python install --no-cache-dir --no-deps \
      --require-hashes --only-binary :all: --requirement /runtime.txt
COPY --from=wheel /wheels /wheels
RUN python -m pip --python /opt/venv/bin/python install --no-cache-dir --no-index /wheels/*.whl

FROM ${BASE}
COPY --from=environment /opt/venv /opt/venv
COPY docker/penchant /usr/local/bin/penchant
# numba keys its cache by CPU. Kernels for the generic one are found, and run, on every node.
ENV NUMBA_CPU_NAME=generic
RUN NUMBA_CACHE_DIR=/opt/kernels /opt/venv/bin/python -c \
      "from penchant.online import warmup; warmup.warm_scoring(); warmup.warm_learning()" \
 && chmod -R a+rX /opt/kernels \
 && install -d -o 10001 -g 10001 /data
ENV PENCHANT_REGISTRY=/data/models \
    PENCHANT_HTTP_HOST=0.0.0.0 \
    PENCHANT_LOG_FORMAT=json
USER 10001:10001
WORKDIR /data
VOLUME ["/data", "/tmp"]
EXPOSE 8000
ENTRYPOINT ["penchant"]
CMD ["serve"]
