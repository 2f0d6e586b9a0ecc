ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS wheel
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheel /source

FROM ${PYTHON_IMAGE}
COPY requirements/runtime.txt /tmp/
# The root file system is read-only at run time, so all bytecode is made here.
RUN pip install --no-cache-dir --no-compile --require-hashes -r /tmp/runtime.txt \
    && library=$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))') \
    && find "$library/site-packages" -type d -name tests -prune -exec rm -r {} + \
    && python -m compileall -q -j 0 -x '/tests?/' "$library" \
    && useradd --uid 10001 --home-dir /tmp codedcast \
    && install -d -o codedcast /data \
    && rm /tmp/runtime.txt
COPY --from=wheel /wheel /tmp/wheel
RUN pip install --no-cache-dir --no-deps /tmp/wheel/*.whl && rm -r /tmp/wheel

ENV CODEDCAST_METRICS_HOST=0.0.0.0 CODEDCAST_METRICS_PORT=9100 \
    NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
WORKDIR /functions
USER 10001:10001
EXPOSE 9100
ENTRYPOINT ["codedcast"]
CMD ["--help"]
