"""Descriptors from a re-identification network in ONNX or OpenVINO format, or from a callable."""
