"""The files of a result: paths, the writer, the report, layers, the damage map and the history."""
