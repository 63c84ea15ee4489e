"""Turns failures into advice: which releases to choose, and the line that installs them."""
