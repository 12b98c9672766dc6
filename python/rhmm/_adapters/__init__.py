"""Parts that are written in Python, behind the interface of the built-in ones."""
