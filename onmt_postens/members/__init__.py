"""The kinds of member, and the file that lists members."""
