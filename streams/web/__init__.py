"""The HTTP API and the web view, on Faust's web server."""
