# docker build --tag riskline:0.1.0 .
# docker build --tag riskline:0.1.0-cuda --target cuda .

FROM python:3.11-slim AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY models models
COPY service service
RUN python -m venv /opt/riskline \
    && /opt/riskline/bin/pip install '.[postgres,traces]' \
    && mkdir /src/empty

FROM build AS build-cuda
# The CUDA libraries come as wheels, so the host needs only NVIDIA's driver and container toolkit.
RUN /opt/riskline/bin/pip install '.[postgres,traces,cuda]'

FROM python:3.11-slim AS runtime
# A new volume takes this folder's owner. Only SQLite writes here.
COPY --from=build --chown=10001:10001 /src/empty /var/lib/riskline
COPY --chmod=755 deploy/healthcheck.py /opt/healthcheck.py
# The service refuses to start on this host until the database has an API key.
ENV PATH=/opt/riskline/bin:$PATH \
    PYTHONDONTWRITEBYTECODE=1 \
    RISKLINE_HOST=0.0.0.0 \
    RISKLINE_DATABASE=sqlite:////var/lib/riskline/riskline.db
WORKDIR /var/lib/riskline
# A number, since Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
EXPOSE 50051 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "/opt/healthcheck.py"]
ENTRYPOINT ["riskline"]
CMD ["serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/riskline /opt/riskline
ENV RISKLINE_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUDA_CACHE_PATH=/tmp/cuda

# Last, so that it is the default target.
FROM runtime AS cpu
COPY --from=build /opt/riskline /opt/riskline
ENV RISKLINE_DEVICE=cpu
