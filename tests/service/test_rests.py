"""What the command's log says of a member that keeps failing."""

import time

from onmt_postens.cli import serve
from onmt_postens.errors import InputError, MemberError
from onmt_postens.runtime.failures import REST_SECONDS, FailurePolicy


def test_each_rest_is_logged_and_a_bad_line_only_once(command, monkeypatch):
    def fail_thrice(_argv):
        policy = FailurePolicy(members=3, min_members=1)
        for turn in range(3):
            monkeypatch.setattr(time, "monotonic", lambda now=turn * 2 * REST_SECONDS: now)
            left_out = policy.resting()
            policy.drop(0, MemberError("member a is down"), left_out)
            policy.drop(1, InputError("member b cannot take the line"), left_out)

    monkeypatch.setattr(serve, "run", fail_thrice)
    log = command("serve").err
    assert (log.count("member a"), log.count("member b")) == (3, 1)
