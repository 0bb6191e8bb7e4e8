"""Jobs in the pool's worker processes."""

import os
import signal
from functools import partial

import pytest

from onmt_postens.errors import MemberError
from onmt_postens.runtime.jobs import Job, run_job, run_jobs
from onmt_postens.runtime.pool import Machine
from tests.runtime import job_work


def test_each_job_has_its_own_log_though_they_share_a_process(tmp_path, capfd):
    jobs = [Job(name, partial(job_work.say, name), tmp_path / name) for name in ("first", "second")]
    processes = []
    run_jobs(jobs, Machine(workers=1), lambda _, process: processes.append(process))
    assert processes[0] == processes[1] != os.getpid()
    assert [job.log_file.read_text() for job in jobs] == ["first on cpu\n", "second on cpu\n"]
    assert capfd.readouterr() == ("", "")


def test_after_a_failure_none_starts_but_those_under_way_finish(tmp_path, caplog):
    started, reported = tmp_path / "started", tmp_path / "reported"
    jobs = [
        Job("slow", partial(job_work.mark_and_wait, started, reported)),
        Job("bad", partial(job_work.fail_after, started), tmp_path / "bad.log"),
        Job("never", partial(job_work.say, "never")),
    ]
    caplog.handler.addFilter(lambda record: reported.touch() or True)
    finished = []
    with pytest.raises(MemberError, match="bad failed with ValueError: no good; see .*bad.log"):
        run_jobs(jobs, Machine(workers=2), lambda job, _: finished.append(job.subject))
    assert finished == ["slow"]
    assert "bad failed; waiting for the jobs under way" in caplog.text
    assert "Traceback" in (tmp_path / "bad.log").read_text()


def test_a_killed_job_is_named():
    with pytest.raises(MemberError, match="huge failed: its worker was killed by SIGKILL. If memory ran out"):
        run_job(Job("huge", partial(job_work.kill_self, signal.SIGKILL)), Machine())
