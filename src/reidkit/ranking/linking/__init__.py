"""Assignment of one identity to each track, without a threshold. See docs/methods.md."""
