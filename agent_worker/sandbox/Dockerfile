# The default sandbox image. Treadle builds it when the engine has no image named treadle-sandbox.
ARG BASE_IMAGE=debian:trixie-slim
FROM ${BASE_IMAGE}
ARG PACKAGES="bash build-essential ca-certificates cargo curl git git-lfs golang-go jq less \
locales nodejs npm pkg-config procps python-is-python3 python3 python3-dev python3-pip python3-venv \
ripgrep unzip xz-utils"
# For the browser tool. Ubuntu has Chromium only as a snap, so a base without the package gets none.
ARG BROWSER=chromium-headless-shell
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update \
        && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $PACKAGES \
        && if [ -n "$BROWSER" ] && apt-cache show "$BROWSER" >/dev/null 2>&1; then \
            DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
                "$BROWSER" fonts-liberation fonts-noto-color-emoji; \
        fi \
        && rm -rf /var/lib/apt/lists/*; \
    fi \
    && if [ -f /usr/share/i18n/locales/en_US ]; then localedef -i en_US -f UTF-8 en_US.UTF-8; fi
