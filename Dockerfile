# docker build --build-arg VARIANT=cuda13 --tag tilegraph:0.1.0 .

FROM condaforge/miniforge3:25.3.1-0 AS build
# cuda13, cuda12 (for V100) or cpu
ARG VARIANT=cuda13
ENV TILEGRAPH_VARIANT=$VARIANT TILEGRAPH_DEPS=/dependencies CMAKE_ARGS=-DTILEGRAPH_TESTS=OFF
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/dependencies,sharing=locked \
    --mount=type=cache,target=/root/.cache \
    scripts/package --prefix /opt/tilegraph

FROM debian:12.11-slim
COPY --from=build /opt/tilegraph /opt/tilegraph
RUN install -d -o 10001 -g 10001 /var/lib/tilegraph
# The GPU driver comes from the host: through NVIDIA's container runtime, or in /usr/local/nvidia.
ENV PATH=/opt/tilegraph/bin:$PATH \
    XDG_DATA_HOME=/var/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64
USER 10001:10001
VOLUME /var/lib/tilegraph
EXPOSE 8001 8002
ENTRYPOINT ["tilegraph-server"]
