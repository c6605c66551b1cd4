# From a clone: docker build -f docker/cpu.Dockerfile -t rareclass:cpu .
FROM python:3.12 AS build
COPY . /source
RUN pip wheel --no-deps --wheel-dir /wheels /source

FROM python:3.12-slim
RUN --mount=from=build,source=/wheels,target=/wheels \
    pip install --no-cache-dir /wheels/*.whl pandas pyarrow
RUN useradd --create-home user
USER user
WORKDIR /home/user
CMD ["python", "-m", "rareclass.demo"]
