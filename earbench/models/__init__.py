"""Layers, networks, classical baselines and checkpoints."""
