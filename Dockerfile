# The full image has a compiler, which Arm needs: Faust has no wheel for it.
FROM python:3.14 AS build
COPY . /source
RUN python -m venv /opt/forebay \
 && /opt/forebay/bin/pip install --no-cache-dir -c /source/constraints.txt /source

FROM python:3.14-slim
COPY --from=build /opt/forebay /opt/forebay
# A new volume takes its owner from the directory that it is mounted on.
RUN useradd --uid 10001 --create-home forebay \
 && install -d -o forebay -g forebay /var/lib/forebay /etc/forebay
# Compiled kernels stay out of the volume, so that a new image never meets an old image's.
ENV PATH=/opt/forebay/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/forebay-kernels \
    PYTHONUNBUFFERED=1
USER 10001
WORKDIR /var/lib/forebay
ENTRYPOINT ["forebay"]
CMD ["--help"]
