"""Private utilities that depend on nothing else in reidkit but the compiled core."""
