FROM debian:12-slim AS base
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates gridengine-client gridengine-drmaa1.0 netbase python3-venv sudo \
    && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md requirements.txt /src/
COPY agents /src/agents
COPY service /src/service
# The lock's versions without its hashes, which would have pip refuse our own source.
RUN grep -o '^[a-z][^\\]*' /src/requirements.txt >/src/versions.txt \
    && python3 -m venv /opt/gridburst \
    && /opt/gridburst/bin/pip install --no-cache-dir --constraint /src/versions.txt '/src[all]'
ENV PATH=/opt/gridburst/bin:$PATH LANG=C.UTF-8

FROM base AS sandbox
ARG DEBIAN_FRONTEND=noninteractive
# The sandbox makes its own cell. Debian's would fail where the builder's name does not resolve.
RUN echo 'gridengine-master shared/gridengineconfig boolean false' | debconf-set-selections \
    && apt-get update \
    && apt-get install --yes --no-install-recommends \
        gridengine-exec gridengine-master iproute2 openmpi-bin \
    && rm -rf /var/lib/apt/lists/*
COPY examples /root/examples
WORKDIR /root
ENV GRIDBURST_SERVICE__LISTEN=0.0.0.0:8642 SHELL=/bin/bash
ENTRYPOINT ["gridburst", "sandbox", "run"]

FROM base AS service
COPY deploy/sudoers /etc/sudoers.d/gridburst
RUN chmod 440 /etc/sudoers.d/gridburst \
    && useradd --system --home-dir /var/lib/gridburst gridburst
ENV GRIDBURST_CONFIG=/etc/gridburst/gridburst.toml HOME=/var/lib/gridburst
# Not USER, which would take the id from the image instead of from the host's mounted /etc/passwd.
ENTRYPOINT ["setpriv", "--reuid=gridburst", "--regid=gridburst", "--init-groups", \
    "/opt/gridburst/bin/python", "-I", "-m", "gridburst"]
CMD ["serve"]
