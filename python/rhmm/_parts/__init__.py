"""The pieces of a model. Each holds the parameters of all states."""
