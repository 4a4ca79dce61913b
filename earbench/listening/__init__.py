"""Listening tests: methods, stimuli, assignment, screening and results. Knows nothing of HTTP."""
