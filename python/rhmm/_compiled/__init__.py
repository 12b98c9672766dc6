"""A model on some data, in the form that the core runs, whatever its parts are written in."""
