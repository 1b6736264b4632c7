"""A model as an ONNX graph. docs/deployment.md describes its inputs and outputs."""
