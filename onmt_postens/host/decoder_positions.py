"""Gives each word of an RNN decoder its own position, as Eole does. The host's search gives all the first."""

from typing import Any


def follow_positions(decoder: Any) -> None:
    """The decoder is told the search's step, but does not hand it on to its embeddings."""
    decoder.register_forward_pre_hook(_note_step, with_kwargs=True)
    decoder.embeddings.register_forward_pre_hook(_add_step, with_kwargs=True)


def _note_step(decoder: Any, _: Any, keywords: dict[str, Any]) -> None:
    decoder.embeddings.search_step = keywords.get("step")


def _add_step(embeddings: Any, arguments: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return arguments, keywords | {"step": embeddings.search_step}
