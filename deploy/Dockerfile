# From the repository's root: docker build -f deploy/Dockerfile -t REGISTRY/hgdist:TAG .

# A notebook that connects to these workers needs the same minor version of Python.
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS base
ARG PREFIX=/opt/hgdist
# Compiled kernels are reused only on the CPU that they name, so name a family. On Arm, pass "generic".
ARG CPU=x86-64-v3
ENV PATH="${PREFIX}/venv/bin:${PATH}" \
	NUMBA_CPU_NAME=${CPU} \
	NUMBA_CPU_FEATURES="" \
	ORT_DISABLE_TELEMETRY=1

FROM base AS build
ARG PREFIX=/opt/hgdist
ARG STUDIES="grade dcis her2"
ARG BYTECODE=1
ENV UV_PROJECT_ENVIRONMENT=${PREFIX}/venv \
	UV_COMPILE_BYTECODE=${BYTECODE} \
	UV_PYTHON_DOWNLOADS=never
WORKDIR ${PREFIX}-source

RUN python -m venv tools && tools/bin/pip install --no-cache-dir uv==0.14.0

COPY pyproject.toml uv.lock ./

RUN tools/bin/uv sync --locked --no-dev --extra kubernetes --no-install-project

COPY README.md ./
COPY hgdist hgdist

RUN tools/bin/uv sync --locked --no-dev --extra kubernetes --no-editable

# A small study of each kind compiles the kernels once, here, and not in every worker.
RUN mkdir "${PREFIX}/kernels" \
	&& for study in ${STUDIES}; do \
		NUMBA_CACHE_DIR="${PREFIX}/kernels" hgdist demo --study "${study}" --store "demo-${study}" || exit 1; \
	done \
	&& chmod -R a+rX "${PREFIX}/kernels"

FROM base
ARG PREFIX=/opt/hgdist

COPY --from=build ${PREFIX} ${PREFIX}

# Pods mount a scratch volume on /tmp, and copy the kernels there when they start.
ENV HOME=/tmp \
	HGDIST_COMPILED_KERNELS=${PREFIX}/kernels \
	NUMBA_CACHE_DIR=/tmp/kernels
WORKDIR /tmp
USER 1000:1000
CMD ["hgdist", "--help"]
