"""The kinds of member, one a file, and the file that lists members."""
