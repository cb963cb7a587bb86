//! The policy engine on ONNX Runtime.
