"""Starts the command that follows, and tells it where this Python's ONNX Runtime library is."""

import importlib.util
import os
import sys
from pathlib import Path

spec = importlib.util.find_spec("onnxruntime")
folder = Path(spec.origin).parent if spec and spec.origin else None
libraries = sorted(folder.glob("capi/libonnxruntime.so*")) if folder else []
if not libraries:
    sys.exit(
        f"ONNX Runtime's library is missing. Run: {sys.executable} -m pip install -U onnxruntime"
    )
os.execve(sys.argv[1], sys.argv[1:], os.environ | {"OPSIEVE_TARGET_ARGUMENTS": str(libraries[-1])})
