"""Objective scores, one module a family."""
