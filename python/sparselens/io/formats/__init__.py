"""One module a format, each with ``read(path, file, variable)`` and ``write(path, results)``.

`read` returns a `Picture` for each series of the file, and `variable` names an array of a MAT file.
`write` gets a `Result` for each series, whose values are in the type to store, with alpha as their
last channel. Only TIFF gets more than one.
"""
