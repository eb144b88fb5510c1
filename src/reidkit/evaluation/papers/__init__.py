"""The papers' published tables, and their reproduction."""
