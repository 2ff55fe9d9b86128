"""The parts of `make bench`. Each yields a name and a figure for every measure it takes."""
