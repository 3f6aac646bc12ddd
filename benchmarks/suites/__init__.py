"""Each module here has `rows()`, which yields the `Row`s of one topic."""
