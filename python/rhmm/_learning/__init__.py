"""Fitting: EM from a guess, the search without one, and the choice between models."""
