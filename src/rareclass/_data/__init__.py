"""Users' tables and vectors, read into the plain arrays that the rest of the library works on."""
