"""The PyTorch side of Origami: the network, checkpoint import and export."""

import os

# ONNX Runtime reads this once, as it loads; its API switch comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
