"""Descriptors from the feature maps of a Hugging Face vision model."""
