"""Searchable galleries on disk. `schema` describes the files, and `store` the concurrency."""
