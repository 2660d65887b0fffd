# Adding envcheck to your own image. Build from the root of an envcheck checkout:
#
#   docker build -f examples/containers/Dockerfile -t my-server .
ARG BASE=nvidia/cuda:12.9.2-devel-ubuntu24.04
FROM ${BASE}

# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3-venv \
    && rm -rf /var/lib/apt/lists/*

# In an environment of its own, it cannot disturb your packages. `health` needs no CuPy.
# In your own repository, give pip envcheck's git URL in place of this folder.
COPY . /src/envcheck
RUN python3 -m venv /opt/envcheck \
    && /opt/envcheck/bin/pip install --no-cache-dir /src/envcheck \
    && ln -s /opt/envcheck/bin/envcheck /usr/local/bin/envcheck

# The build gate: stops here unless the image can compile for the GPU that it will run on.
RUN envcheck --profile build --arch sm_86

USER 10001
HEALTHCHECK --interval=30s --timeout=40s --start-period=60s --retries=3 \
    CMD ["envcheck", "health"]
# Your server goes here.
CMD ["python3", "-m", "http.server", "8000", "--directory", "/srv"]
