"""Other people's slides, tables and annotations."""
