"""Intervals and paired tests, for objective scores and votes alike."""
