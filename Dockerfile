# The image of both the pages and the workers. Any Debian image with Python 3.11 or newer will do.
ARG PYTHON_IMAGE=python:3.13-slim
FROM ${PYTHON_IMAGE}

RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates git git-lfs openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home treadle \
    && install -d -o treadle -g treadle -m 700 /data

WORKDIR /app
# The dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python -m venv .venv && mkdir agent_worker webapp templates static \
    && touch README.md agent_worker/__init__.py webapp/__init__.py \
    && .venv/bin/pip install --no-cache-dir -c constraints.txt -e '.[azure,s3]'
COPY . .
# The user treadle cannot write here, so without compiled files each start would compile the code.
RUN python -m compileall -q agent_worker webapp \
    && chmod -R a+rX agent_worker webapp templates static \
    && ln -s /app/scripts/in-container /usr/local/bin/treadle \
    && ln -s /app/scripts/in-container /usr/local/bin/celery

ENV TREADLE_HOME=/data TREADLE_SANDBOX=container PYTHONUNBUFFERED=1
EXPOSE 8000
CMD ["treadle", "up", "--host", "0.0.0.0"]
