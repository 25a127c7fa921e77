"""The mechanisms. Each module holds one sampler, with its privacy argument in the docstring."""
