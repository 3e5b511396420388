"""Our store: immutable, keyed results and the runs that name them."""
