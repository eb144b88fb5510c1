"""The default learner: kernel Fisher metrics on parts, fused with a whitened embedding."""
