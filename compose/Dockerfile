# For amd64 and arm64. From the project's root:
#   docker build -f compose/Dockerfile -t moorage .
# To add a package of policies, name its folder:
#   docker build -f compose/Dockerfile -t moorage --build-context policies=examples/shortest-first .

FROM scratch AS policies

# The full image has a C compiler, for the kernel, and on arm64 for Faust, which has no wheel there.
FROM python:3.11-trixie AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/moorage UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
WORKDIR /source
RUN python -m pip install --no-cache-dir 'uv>=0.13,<0.14'
# uv takes the tested versions from this file's constraints, for a policy's dependencies too.
COPY pyproject.toml ./
RUN uv sync --no-dev --no-install-project
COPY README.md hatch_build.py ./
COPY libs libs
COPY services services
RUN uv sync --no-dev --no-editable
RUN --mount=from=policies,target=/policies,rw \
    if [ -n "$(ls -A /policies)" ]; then uv pip install --python /opt/moorage /policies; fi

FROM python:3.11-slim-trixie
COPY --from=build /opt/moorage /opt/moorage
ENV PATH=/opt/moorage/bin:$PATH
# A number, so that a kubelet can tell that it is not root.
USER 65532:65532
# A policy or a kernel that cannot be loaded fails the build.
RUN moorage policies && python -c 'import moorage.placement.kernel'
ENTRYPOINT ["moorage"]
CMD ["--help"]
