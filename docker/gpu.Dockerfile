# From a clone: docker build -f docker/gpu.Dockerfile -t rareclass:gpu .
#               docker run --gpus all rareclass:gpu
# The wheels bring the CUDA libraries. The host needs a CUDA 13 driver and NVIDIA's container toolkit.
FROM python:3.12 AS build
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.12-slim
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir "$(echo /wheels/*.whl)[cuda13]"
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN useradd --create-home user
USER user
WORKDIR /home/user
CMD ["python", "-c", "import rareclass; rareclass.show_versions()"]
