"""The compiled implementations of the handcrafted descriptors."""
