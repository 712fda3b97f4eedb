"""Read access to lists, users and items, independent of the HTTP server."""
