"""One model from several sites, whose logs stay where they are."""

import os

# Flower calls home, and installs packages, unless these are set before it loads.
os.environ.update(
    FLWR_TELEMETRY_ENABLED="0",
    FLWR_DISABLE_UPDATE_CHECK="1",
    FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION="1",
)
