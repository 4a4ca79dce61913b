"""Clips to run systems on: bundled ones, users' folders and simulated scenes."""
