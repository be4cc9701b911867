"""A scan with its marks, guidance, options and results, stored in a directory as they are made."""
