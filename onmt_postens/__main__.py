"""`python -m onmt_postens` is the `onmt_postens` command."""

from onmt_postens.cli.main import main

main()
