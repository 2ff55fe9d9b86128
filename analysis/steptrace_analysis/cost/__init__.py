"""Where the money goes: the shape of a bill, projections, what-ifs and the spreadsheet."""
