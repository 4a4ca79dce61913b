"""The workflows that the browser, the command line and the Python API share."""
