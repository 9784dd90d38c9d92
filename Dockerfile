FROM python:3.11-slim AS build
COPY . /source
RUN python -m venv /opt/graftwood \
    && /opt/graftwood/bin/pip install --no-cache-dir --constraint /source/constraints.txt '/source[s3]'

FROM python:3.11-slim
COPY --from=build /opt/graftwood /opt/graftwood
ENV PATH=/opt/graftwood/bin:$PATH \
    GRAFTWOOD_HOME=/data \
    NUMBA_CACHE_DIR=/var/cache/graftwood
RUN useradd --uid 10001 --create-home graftwood \
    && install -d -o graftwood -g graftwood /data /var/cache/graftwood \
    && install -d -m 700 -o graftwood -g graftwood /data/spool
USER 10001
# The cache stays writable: on another kind of processor, Numba compiles the kernels again.
RUN python -m graftwood.jobs.compiling
VOLUME /data
EXPOSE 8045
CMD ["graftwood", "serve", "--host", "0.0.0.0"]
