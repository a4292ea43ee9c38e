# What all scenario images share. Each images/<kind>/Containerfile adds its labels, and any tools.
# BASE needs bash, Python 3.11 and venv. If it has Krkn in /home/krkn/kraken, that engine is used.
ARG BASE=python:3.11-slim

# A stage of its own keeps pip and the wheels out of the image.
FROM ${BASE} AS libraries
USER root
# The pattern lets the wheelhouse be absent.
COPY requirements/image.txt build/wheelhous[e] krkn_plugins/packaging/install_libraries.py /wheelhouse/
# The engine pins its own krkn-lib.
RUN set -e; \
    if [ -e /home/krkn/kraken/run_kraken.py ]; then sed -i '/^krkn-lib==/d' /wheelhouse/image.txt; fi; \
    if ls /wheelhouse/*.whl >/dev/null 2>&1; then export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheelhouse; fi; \
    "$(command -v python3.11 || command -v python3)" /wheelhouse/install_libraries.py \
        /wheelhouse/image.txt /opt/krkn-plugins

FROM ${BASE}
# run.sh reads a kubeconfig that only its owner may, and then drops to 1001.
USER root
COPY --from=libraries /opt/krkn-plugins /opt/krkn-plugins
COPY krkn_plugins /opt/krkn-plugins/krkn_plugins
# Packages that add kinds, if there are any.
COPY requirements/image.txt build/extension[s] /opt/krkn-plugins/
COPY run.sh /home/krkn/run.sh
RUN set -e; \
    python="$(command -v python3.11 || command -v python3)"; \
    "$python" -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/krkn-plugins/krkn_plugins; \
    export PYTHONPATH=/opt/krkn-plugins:/opt/krkn-plugins/rarely-used.zip; \
    "$python" -B -m krkn_plugins.packaging.load_extensions; \
    if [ -e /home/krkn/kraken/run_kraken.py ]; then \
        "$python" -m krkn_plugins engine install /home/krkn/kraken; \
    fi; \
    mkdir -p /home/krkn/.kube /home/krkn/kraken; \
    chown 1001:1001 /home/krkn /home/krkn/.kube /home/krkn/kraken; \
    chmod 755 /home/krkn/run.sh; \
    ln -sf /home/krkn/run.sh /usr/local/bin/krkn-plugins; \
    ln -sf /home/krkn/run.sh /usr/local/bin/krkn-plugins-injector
WORKDIR /home/krkn/kraken
ENTRYPOINT ["/home/krkn/run.sh"]
