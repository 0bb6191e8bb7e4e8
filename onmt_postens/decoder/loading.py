"""From checkpoints, or other weights, to the networks and the output layer that suit a device and a speed."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import torch

from onmt_postens.checkpoints.checkpoint import Checkpoint
from onmt_postens.checkpoints.compatibility import require_finite_weights
from onmt_postens.decoder.lstm import Lstm
from onmt_postens.decoder.lstm_structure import LstmStructure
from onmt_postens.decoder.network import Network
from onmt_postens.decoder.output import BlockwiseOutput, Layer, ListedOutput, Output, WholeOutput
from onmt_postens.decoder.probe import short_list_suits, typical_states
from onmt_postens.decoder.products import (
    ProductMaker,
    float_product,
    int8_product,
    int8_works,
    onednn_is_faster,
    onednn_product,
    scaled_int8_product,
)
from onmt_postens.decoder.rules import Rules
from onmt_postens.decoder.sampling import words_read
from onmt_postens.decoder.scorer import Models
from onmt_postens.decoder.screen import ScreenedOutput
from onmt_postens.decoder.settings import MOST_STACKED, CheckpointSearch, DecodeSettings
from onmt_postens.decoder.shortlist import Shortlist
from onmt_postens.decoder.structure import (
    END,
    INT8_FROM_WIDTH,
    SCREEN_FROM_WORDS,
    UNKNOWN,
    is_transformer,
    shape_of,
    start_word,
    structure_of,
    suits_int8,
    suits_screen,
)
from onmt_postens.decoder.transformer import Transformer
from onmt_postens.decoder.transformer_structure import DISTANCE_BIASES, TransformerStructure

_OUTPUT_LAYER = ("generator.weight", "generator.bias")
#: A Transformer's hypotheses hold keys and values for each word, so a batch has fewer of them.
_LSTM_ROWS, _TRANSFORMER_ROWS = 640, 320
#: oneDNN's weights are packed beforehand, so it loses little by a smaller batch, which saves page faults.
_ONEDNN_ROWS = 160
#: An output layer with fewer weights does not repay oneDNN's cost for each call.
_ONEDNN_FROM_WEIGHTS = 1 << 18

log = logging.getLogger(__name__)


def load_models(search: CheckpointSearch, checkpoints: Sequence[Checkpoint], device: torch.device) -> Models:
    on_cpu, fast = device.type == "cpu", search.settings.speed == "fast"
    dtype = torch.float16 if fast and not on_cpu else torch.float32
    groups = [[each] for each in checkpoints] if on_cpu else _stacks(checkpoints)
    exact_product = _exact_product(checkpoints) if on_cpu and not fast else float_product
    networks = [
        _network(group, _fast_product(group) if fast and on_cpu else exact_product, device, dtype)
        for group in groups
    ]
    layers = (Layer(*_weights(group, _OUTPUT_LAYER, device, dtype).values()) for group in groups)
    output: Output
    if fast and on_cpu:
        output = _fast_output(search, checkpoints, networks, list(layers))
    elif on_cpu and (read := words_read(search.settings)) and _ranks_in_int8(checkpoints):
        require_finite_weights(search.checkpoints)  # The SVD would fail without naming the cause.
        special = _special_words(checkpoints[0])
        output = ScreenedOutput(list(layers), special, read, float_product)
    elif on_cpu and _output_suits_onednn(checkpoints):
        output = BlockwiseOutput(layers, onednn_product)
    else:
        output = WholeOutput(layers)
    shares = dict(zip((each.path for each in checkpoints), search.shares, strict=False))
    batch_rows = _TRANSFORMER_ROWS if any(map(is_transformer, checkpoints)) else _LSTM_ROWS
    return Models(
        stacks=networks,
        output=output,
        joined=len(checkpoints) > 1 and not search.stacked_members,
        rule=search.runtime_ensemble,
        shares=[shares[each.path] for group in groups for each in group] if shares else (),
        rules=_rules(checkpoints[0], search.settings),
        device=device,
        dtype=dtype,
        batch_rows=_ONEDNN_ROWS if exact_product is onednn_product else batch_rows,
    )


def transformer_models(
    members: Sequence[tuple[TransformerStructure, dict[str, torch.Tensor]]],
    rule: str | None,
    shares: Sequence[float],
    rules: Rules,
    settings: DecodeSettings,
    device: torch.device,
) -> Models:
    """Of Transformers that are no checkpoints. Their weights have the host's names, and are used up."""
    on_cpu, fast = device.type == "cpu", settings.speed == "fast"
    # T5's activations overflow in half precision.
    overflows = any(DISTANCE_BIASES.format("encoder") in weights for _, weights in members)
    dtype = torch.float16 if fast and not on_cpu and not overflows else torch.float32
    words, width = members[0][1]["generator.weight"].shape
    is_wide = on_cpu and width >= INT8_FROM_WIDTH
    exact_product: ProductMaker = onednn_product if is_wide and onednn_is_faster() else float_product
    product = scaled_int8_product if fast and is_wide and int8_works() else exact_product
    networks, layers = [], []
    for structure, weights in members:
        placed = {name: weights.pop(name).detach().to(device, dtype)[None] for name in list(weights)}
        networks.append(Transformer(structure, placed, product))
        layers.append(Layer(*(placed[name] for name in _OUTPUT_LAYER)))
    output: Output
    read = None if rule or rules.blocked_ngram else words_read(settings)
    # An output layer in int8 errs far more than all of flan-T5's others, so there int8 only finds words.
    if read and product is scaled_int8_product and words >= SCREEN_FROM_WORDS:
        output = ScreenedOutput(layers, rules.special_words(), read, exact_product)
    else:
        output = (
            WholeOutput(layers) if exact_product is float_product else BlockwiseOutput(layers, exact_product)
        )
    return Models(networks, output, bool(rule), rule, shares, rules, device, dtype, _TRANSFORMER_ROWS)


def _rules(checkpoint: Checkpoint, settings: DecodeSettings) -> Rules:
    unknown, end = _special_words(checkpoint)
    temperature = settings.sampling.temperature if settings.samples else 1  # The host's scores are tempered.
    return Rules(
        start=start_word(checkpoint, checkpoint.words("tgt")),
        end=end,
        banned=(unknown,) if settings.ban_unk_token else (),
        min_length=settings.min_length,
        length_divisor=lambda tokens: temperature * settings.length_divisor(tokens),
    )


def _ranks_in_int8(checkpoints: Sequence[Checkpoint]) -> bool:
    """For `exact`. An ensemble's best words need not be among any one model's."""
    first, *others = checkpoints
    return (
        not others
        and not is_transformer(first)
        and suits_screen(first, None)
        and suits_int8(first)
        and int8_works()
    )


def _fast_output(
    search: CheckpointSearch,
    checkpoints: Sequence[Checkpoint],
    networks: Sequence[Network],
    layers: Sequence[Layer],
) -> Output:
    # They share their vocabularies, and so their task: the first one answers for all.
    first, product = checkpoints[0], _fast_product(checkpoints)
    # Beside a Transformer's layers, the list would save little more than the screen does.
    if not any(map(is_transformer, checkpoints)) and not (shortlist := _shortlist(first)).is_whole:
        if short_list_suits(first, networks[0], layers[0], shortlist):
            return ListedOutput(layers, shortlist, product)
        log.info("%s: its rare words are not its source's, so it keeps them all", search.member)
    if not (suits_screen(first, search.runtime_ensemble) and (read := words_read(search.settings))):
        return ListedOutput(layers, _shortlist(first, whole=True), product)
    require_finite_weights(search.checkpoints)  # The SVD would fail without naming the cause.
    states = [
        typical_states(checkpoint, network, product(*layer))
        for checkpoint, network, layer in zip(checkpoints, networks, layers, strict=True)
    ]
    return ScreenedOutput(layers, _special_words(first), read, product, states)


def _exact_product(checkpoints: Sequence[Checkpoint]) -> ProductMaker:
    """On a CPU. As with int8, only wide layers repay oneDNN's cost for each call."""
    are_wide_transformers = all(is_transformer(each) and suits_int8(each) for each in checkpoints)
    return onednn_product if are_wide_transformers and onednn_is_faster() else float_product


def _output_suits_onednn(checkpoints: Sequence[Checkpoint]) -> bool:
    sizes = (math.prod(each.tensors["generator.weight"].shape) for each in checkpoints)
    return min(sizes) >= _ONEDNN_FROM_WEIGHTS and onednn_is_faster()


def _fast_product(checkpoints: Sequence[Checkpoint]) -> ProductMaker:
    """On a CPU."""
    if not (any(map(suits_int8, checkpoints)) and int8_works()):
        return float_product
    return scaled_int8_product if any(map(is_transformer, checkpoints)) else int8_product


def _special_words(checkpoint: Checkpoint) -> tuple[int, int]:
    words = checkpoint.words("tgt")
    return words.index(UNKNOWN), words.index(END)


def _shortlist(checkpoint: Checkpoint, whole: bool = False) -> Shortlist:
    words = checkpoint.words("tgt")
    return Shortlist(words, set(checkpoint.vocab["src"]), _special_words(checkpoint), whole=whole)


def _stacks(checkpoints: Iterable[Checkpoint]) -> list[list[Checkpoint]]:
    by_shape = defaultdict(list)
    for checkpoint in checkpoints:
        by_shape[shape_of(checkpoint)].append(checkpoint)
    return [
        alike[at : at + MOST_STACKED]
        for alike in by_shape.values()
        for at in range(0, len(alike), MOST_STACKED)
    ]


def _network(
    group: Sequence[Checkpoint], product: ProductMaker, device: torch.device, dtype: torch.dtype
) -> Network:
    names = [name for name in group[0].tensors if name not in _OUTPUT_LAYER]
    structure, weights = structure_of(group[0]), _weights(group, names, device, dtype)
    if isinstance(structure, LstmStructure):
        return Lstm(structure, weights, product)
    return Transformer(structure, weights, product)


def _weights(
    group: Sequence[Checkpoint], names: Collection[str], device: torch.device, dtype: torch.dtype
) -> dict[str, torch.Tensor]:
    """Each with the members first."""
    members = [
        {
            name: torch.from_numpy(array).to(device, dtype)
            for name, array in checkpoint.weights(*names).items()
        }
        for checkpoint in group
    ]
    if len(members) == 1:  # Without a copy.
        return {name: members[0][name][None] for name in names}
    return {name: torch.stack([member.pop(name) for member in members]) for name in names}
