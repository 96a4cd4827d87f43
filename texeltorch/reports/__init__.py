"""Pictures, exports, the HTML report and TensorBoard curves."""
