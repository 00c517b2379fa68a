# From the repository's root: docker build -f deploy/Dockerfile -t mulligan .
# BASE is any Debian or Ubuntu image with Python 3.11 or later and its venv module.
ARG BASE=python:3.12-slim

FROM $BASE AS build
WORKDIR /src
COPY requirements.lock pyproject.toml ./
RUN awk '/^[^ ]/ { keep = /^uv==/ } keep' requirements.lock >uv.txt \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install -q --require-hashes -r uv.txt \
    && python3 -m venv --without-pip /opt/mulligan
ENV PATH=/opt/uv/bin:$PATH VIRTUAL_ENV=/opt/mulligan UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
# As constraints, the lock gives versions and hashes without bringing in its development tools.
RUN uv pip install -q --require-hashes -c requirements.lock -r pyproject.toml
COPY . .
RUN uv pip install -q --no-deps .

FROM $BASE
# What answers need under bubblewrap, such as "nodejs rustc".
ARG PACKAGES=""
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        bubblewrap redis-server $PACKAGES \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home mulligan \
    && install -d -o mulligan -g mulligan /work
COPY --from=build /opt/mulligan /opt/mulligan
ENV PATH=/opt/mulligan/bin:$PATH HOME=/tmp
USER 10001:10001
WORKDIR /work
ENTRYPOINT ["mulligan"]
CMD ["--help"]
