# One image for Ray's head, its workers and the MLflow server. Build it from the repository's root:
#   docker build -f docker/Dockerfile -t jemsweep .
# PyTorch's wheels bring CUDA with them, so a GPU host needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim-bookworm

# KubeRay's probes and the compose file's health checks call wget. Triton, which compiles torch's GPU kernels, needs gcc,
# and torch.compile needs g++.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

# The default build of torch has no kernels for V100 cards. Its CUDA 12.6 build has, up to torch 2.14.
# For that one, give the address of PyTorch's index `cu126` as --build-arg TORCH_INDEX=URL.
ARG TORCH_INDEX=
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "${TORCH_INDEX}"} torch torchvision

# No virtual environment: KubeRay may start Ray in a login shell, which resets PATH.
# Give your cluster's Ray, from 2.55 on, as --build-arg RAY_VERSION=VERSION.
ARG RAY_VERSION=2.61.0
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir "/source[backbones]" "ray[default]==${RAY_VERSION}" "psycopg2-binary>=2.9,<3"

RUN useradd --create-home --uid 1000 --user-group --shell /bin/bash jemsweep
# By number, or Kubernetes cannot tell that it is not root.
USER 1000:1000
WORKDIR /home/jemsweep

# Without the file, a head asks the cloud metadata addresses who hosts it.
# The folder gives the volume that is mounted on it its owner.
RUN echo "provider: {type: local}" > ray_bootstrap_config.yaml && mkdir artifacts

# GKE mounts NVIDIA's driver at /usr/local/nvidia, and leaves it to the image to look there.
# Ray fails a job that has not begun in 15 minutes, which installing packages may take.
ENV HOME=/home/jemsweep \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64 \
    PATH="${PATH}:/usr/local/nvidia/bin" \
    RAY_JOB_START_TIMEOUT_SECONDS=3600 \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    MLFLOW_DISABLE_TELEMETRY=true \
    ORT_DISABLE_TELEMETRY=1 \
    DO_NOT_TRACK=true

CMD ["jemsweep", "--help"]
