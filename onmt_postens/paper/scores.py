"""What only the host can measure, kept in OUT/scores so that a second run need not import it."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

from onmt_postens.files.digests import content_digest
from onmt_postens.files.lines import aligned_lines
from onmt_postens.runtime.jobs import Job, run_job, run_jobs
from onmt_postens.runtime.pool import Machine
from onmt_postens.training.corpus import Corpus
from onmt_postens.training.records import read_record, write_record
from onmt_postens.training.runs import Model


def measured_models(paths: Mapping[str, Path], corpus: Corpus, out: Path, machine: Machine) -> list[Model]:
    """The named checkpoints, with their word accuracy on the corpus's validation set."""
    validation = [corpus.folder / "valid.src", corpus.folder / "valid.tgt"]
    file = out / "scores" / f"accuracy-{content_digest(*validation)}.json"
    known = read_record(file).get("accuracy", {})
    digests = {name: content_digest(path) for name, path in paths.items()}
    jobs = [
        Job(name, partial(_accuracy, paths[name], validation), activity="measuring validation accuracy")
        for name, digest in digests.items()
        if digest not in known
    ]

    def record(job: Job, accuracy: float) -> None:
        known[digests[job.subject]] = accuracy
        write_record(file, {"accuracy": known})

    run_jobs(jobs, machine, record)
    return [Model(name, paths[name], known[digest]) for name, digest in digests.items()]


def language_model_scores(path: Path, texts: Iterable[str], out: Path, machine: Machine) -> dict[str, float]:
    """Log-probabilities by text, of these texts at least."""
    file = out / "scores" / f"lm-{content_digest(path)}.json"
    known = read_record(file).get("log_prob", {})
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        job = Job("lm", partial(_log_probs, path, new), activity=f"scoring {len(new):,} candidates")
        known.update(zip(new, run_job(job, machine), strict=True))
        write_record(file, {"log_prob": known})
    return known


def _accuracy(path: Path, validation: list[Path], device: str) -> float:
    from onmt_postens.host.scoring import word_accuracy

    return word_accuracy(path, [(source, target) for source, target in aligned_lines(validation)], device)


def _log_probs(path: Path, texts: list[str], device: str) -> list[float]:
    from onmt_postens.host.scoring import LanguageModel

    return LanguageModel(path, device).log_probs(texts)
