"""`onmt_postens doctor`: what is installed, what is wrong with it, and the command that mends it."""

import sys

from onmt_postens.cli.flags import Parser
from onmt_postens.doctor import examine
from onmt_postens.errors import InputError


def run(argv: list[str]) -> None:
    Parser("onmt_postens doctor", "Check the installation.").parse_args(argv)
    findings = examine()
    for subject, state, remedy in findings:
        print(f"{subject:<16}{state}")
        if remedy:
            print(f"{'  to mend:':<16}{remedy}")
    if faults := [finding.subject for finding in findings if finding.remedy]:
        sys.stdout.flush()
        raise InputError(f"{', '.join(faults)}: not in order; run the command shown above.")
