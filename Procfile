web: python -m earbench serve --host 0.0.0.0 --port $PORT
