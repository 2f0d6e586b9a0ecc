ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM ${PYTHON_IMAGE}
COPY requirements/runtime.txt /tmp/
RUN pip install --no-cache-dir --no-compile --require-hashes -r /tmp/runtime.txt \
    && find /usr/local/lib -type d -path '*/site-packages/*/tests' -prune -exec rm -r {} + \
    && useradd --uid 10001 --home-dir /tmp codedcast \
    && install -d -o codedcast /data \
    && rm /tmp/runtime.txt
ENV CODEDCAST_METRICS_HOST=0.0.0.0 CODEDCAST_METRICS_PORT=9100 \
    NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
# numba reads only a cache that it can also write to.
ENTRYPOINT ["sh", "-c", "cp -r /opt/numba /tmp; exec codedcast \"$@\"", "codedcast"]

COPY --from=wheel /wheel /tmp/wheel
# The root file system is read-only at run time, so a trial run makes the bytecode and the kernels.
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl \
    && python -c "import codedcast.transport.rabbitmq, codedcast.runtime.monitoring" \
    && NUMBA_CACHE_DIR=/opt/numba codedcast demo \
    && chmod -R a+rX /opt/numba \
    && rm -r /tmp/wheel
USER 10001:10001
