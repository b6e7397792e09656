"""A run as one ONNX file: its graph, the tracing of that graph, and the check of the result."""

import os

# ONNX Runtime reports its use to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
