"""One module a format, each with ``read(path, file, variable)`` and ``write(path, rows, like)``.

`variable` names an array of a MAT file. `like` is the picture whose alpha, wavelengths and tags the
file should hold, as far as its format can.
"""
