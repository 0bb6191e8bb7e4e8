"""What docs/architecture.md promises, beyond the rules that import-linter holds."""

import ast
import subprocess
import sys
from dataclasses import dataclass

import grimp
import numpy as np

from onmt_postens import Candidate, Ensemble
from onmt_postens.members import members_file
from onmt_postens.members.fingerprint import Fingerprint
from onmt_postens.members.spec import MemberSpec
from onmt_postens.selection import methods
from onmt_postens.selection.kernels.base import Kernel
from tests.helpers import PROJECT, write, write_systems

HEAVY = {"torch", "onmt", "matplotlib", "uvicorn", "urllib3", "pydantic", "pyrouge", "yaml"}
#: Each would cost `select` and `score` some milliseconds, for its patterns.
SLOW_TO_START = {f"onmt_postens.scorers.answers.{name}" for name in ("bare", "final", "json_fields")}


@dataclass(frozen=True, kw_only=True)
class EchoSpec(MemberSpec):
    times: int

    @classmethod
    def from_entry(cls, entry):
        return cls(times=entry.take("echo", int), settings=entry.settings())

    def default_name(self):
        return f"echo{self.times}"

    def checked(self, selecting):
        return self

    def fingerprint(self, file_digest):
        return Fingerprint("echo", self.times)

    def load(self, device):
        return self

    def translate(self, chunk, progress):
        return [[Candidate(source * self.times, self.name)] for source in chunk.sources]

    def close(self):
        pass


class TwiceTheSource(Kernel):
    def matrices(self, batch):
        for source, (start, stop) in zip(batch.sources, batch.spans(), strict=True):
            yield np.array([[float(text == 2 * source)] * (stop - start) for text in batch.texts[start:stop]])


def test_a_kind_of_member_and_a_kernel_are_one_class_and_one_line(translate, command, tmp_path, monkeypatch):
    monkeypatch.setitem(members_file.KINDS, "echo", EchoSpec)
    monkeypatch.setitem(methods.METHODS, "PostTwice", methods._post(lambda settings: TwiceTheSource()))
    members = write(tmp_path / "m.yaml", ["- echo: 1", "- {echo: 2, weight: 0.1}", "- echo: 3"])
    flags = ["--post_ensemble", "posttwice", "--members", members, "--workers", 1]
    for _ in range(2):
        assert translate([], *flags, "--candidates_dir", tmp_path / "saved", lines=["a", "b"]) == ["aa", "bb"]
    assert "reusing 3 saved chunks" in translate.result.err
    with Ensemble(method="PostTwice", members=members, workers=1) as ensemble:
        assert ensemble.translate(["c"]) == ["cc"]
    labelled = ["--src", tmp_path / "source.txt", "--ref", tmp_path / "output.txt"]
    assert "PostTwice" in command("compare", tmp_path / "saved", *labelled).out


def test_only_a_heavy_library_puts_an_import_inside_a_function():
    graph = grimp.build_graph("onmt_postens", include_external_packages=True, cache_dir=None)
    late_imports = {
        whole if (whole := f"{node.module}.{node.names[0].name}") in graph.modules else node.module
        for path in (PROJECT / "onmt_postens").rglob("*.py")
        for function in ast.walk(ast.parse(path.read_text()))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("onmt_postens")
    }
    assert "onmt_postens.host.member" in late_imports
    assert [
        module
        for module in late_imports
        if module not in SLOW_TO_START and not HEAVY & graph.find_upstream_modules(module)
    ] == []


def test_selecting_and_scoring_plain_files_load_no_slow_library(tmp_path):
    a, b, c = write_systems(tmp_path, a=["x y"], b=["x"], c=["é"])
    script = (
        "import sys; from onmt_postens.cli.main import run; assert not run(sys.argv[1:]); print(*sys.modules)"
    )
    for arguments in (["select", a, b, c], ["score", a, "--ref", b]):
        loaded = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split()
        assert not {*HEAVY, "scipy", "charset_normalizer"}.intersection(loaded)
