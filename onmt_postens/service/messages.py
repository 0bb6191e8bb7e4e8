"""The bodies of requests and replies. No field names a file, a URL or code."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, field_validator, model_validator

from onmt_postens.files.schemas import OutsideScores

MOST_LINES = 1000
MOST_CHARACTERS = 20_000
MOST_CANDIDATES = 256
MOST_OUTSIDE_SCORES, MOST_NAME_CHARACTERS = 32, 255
_ANSWER = "Only in a vote on answers: the final answer of this text, or null if it has none."

Text = Annotated[str, Field(max_length=MOST_CHARACTERS)]


class Source(BaseModel):
    """Other keys are passed over, as the host does."""

    src: Text
    id: int | None = Field(None, description="Checked only if the server was given --model_id.")
    ref: None = Field(None, description="The host's reference or prefix, which this server cannot honour.")


class Translation(BaseModel):
    src: str
    tgt: str
    n_best: int
    pred_score: float | None = Field(description="The search score of the member that wrote it.")
    member: str
    agreement: float | None
    finish_reason: str | None = Field(
        default=None, description='Only for a text that is not a finished one: "length" or "refusal".'
    )
    answer: str | None = Field(default=None, description=_ANSWER)


class PostedCandidate(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    text: Text
    member: Text = ""
    log_prob: float | None = None
    lm_score: float | None = None
    rank: int = Field(0, ge=0)
    length: int | None = Field(None, ge=0, le=10**9)
    sampled: bool = False
    finish_reason: Annotated[str, Field(max_length=MOST_NAME_CHARACTERS)] | None = None
    weight: float | None = Field(None, ge=0, le=1e9, description="Its member's vote.")
    outside_scores: OutsideScores = Field(None, description="Others' scores by name, for a learned selector.")

    @field_validator("outside_scores", mode="before")
    @classmethod
    def _few_scores(cls, scores: Any) -> Any:
        """pydantic would describe every mistake in a dict before it looked at its size."""
        if isinstance(scores, dict) and (
            len(scores) > MOST_OUTSIDE_SCORES or any(len(name) > MOST_NAME_CHARACTERS for name in scores)
        ):
            raise ValueError(
                f"at most {MOST_OUTSIDE_SCORES} scores, with names of up to {MOST_NAME_CHARACTERS} characters"
            )
        return scores


TextOrCandidate = Annotated[
    Annotated[Text, Tag("string")] | Annotated[PostedCandidate, Tag("object")],
    Discriminator(lambda value: "string" if isinstance(value, str) else "object"),
]


#: Without `fail_fast`, a body of nothing but mistakes takes seconds and hundreds of megabytes to describe.
Candidates = Annotated[list[TextOrCandidate], Field(min_length=1, max_length=MOST_CANDIDATES, fail_fast=True)]


class SelectRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    lines: list[Candidates] = Field(
        max_length=MOST_LINES, fail_fast=True, description="Each input's candidates."
    )
    sources: list[Text] | None = Field(
        None, max_length=MOST_LINES, description="The input that each of `lines` answers."
    )
    method: Annotated[str, Field(max_length=40)] | None = Field(
        None, description="A method that needs no file. By default the server's own, with its settings."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_unknown_key_at_most(cls, body: Any) -> Any:
        """pydantic would describe them all, and has no `fail_fast` for keys."""
        if not isinstance(body, dict):
            return body
        known = cls.model_fields
        unknown = next((key for key in body if key not in known), None)
        return {key: body[key] for key in (*known, unknown) if key in body}


class Reason(BaseModel):
    cause: str
    amount: float | None


class Selected(BaseModel):
    text: str
    winner: int = Field(description="The winner's position among the line's candidates, from 0.")
    scores: list[float | None]
    agreement: float | None
    fused: bool
    answer: str | None = Field(default=None, description=_ANSWER)
    runner_up: int | None = Field(
        default=None, description="Only with `reasons`: the position of the best candidate with another text."
    )
    reasons: list[Reason] | None = Field(
        default=None, description="Only from a learned selector: what put its choice, before fusing, ahead."
    )


class Refusal(BaseModel):
    status: str
    error: str
