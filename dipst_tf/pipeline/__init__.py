"""The one path that every interface takes: a request, its run, the result and its files."""
