"""Whole models, built in or written in Python, and how they reach the core."""
