"""The pretend GPU refuses what a real one does, and waits where a real one does."""

import copy

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as attend
from torch.nn.utils.rnn import pack_padded_sequence

from tests.pretend_gpu import pretend_gpu


@pytest.fixture
def run():
    """`run(CODE)` gives the device of the code's `y`, if it has one, and the waits."""

    def call(code):
        with pretend_gpu(count=2) as gpu:
            names = {
                "cpu": torch.ones(3, 3),
                "cpu_ids": torch.tensor([0, 2]),
                "lstm": torch.nn.LSTM(3, 3, 2).cuda(),
            }
            names |= {"x": names["cpu"].cuda(), "ids": names["cpu_ids"].cuda()}
            names |= {"torch": torch, "np": np, "copy": copy, "attend": attend, "pack": pack_padded_sequence}
            before = gpu.waits
            exec(code, names)
            return str(names["y"].device) if "y" in names else None, gpu.waits - before

    return call


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("x + cpu", "same device"),
        ("x @ x.to('cuda:1')", "same device"),
        ("x.sum() + cpu", "same device"),
        ("cpu.sum().add_(x.sum())", "same device"),
        ("torch.stack([x.sum(), cpu.sum()])", "same device"),
        ("x.index_select(0, cpu_ids)", "same device"),
        ("torch.nn.Linear(3, 3)(x)", "same device"),
        ("x[ids] = cpu[:2]", "same device"),
        ("cpu[ids]", "indices should be"),
        ("x[0].numpy()", "to numpy"),
        ("np.asarray(x)", "to numpy"),
        ("x.pin_memory()", "cannot pin"),
        ("x.to('cuda:2')", "invalid device"),
        ("pack(x, ids.new_ones(3))", "'lengths' argument"),
        ("h = x.new_ones(3, 2, 3).transpose(0, 1); lstm(x[None], (h, h))", "not contiguous"),
        ("attend(x, x, x, x > 0, is_causal=True)", "attn_mask should not be set"),
    ],
)
def test_what_it_refuses(run, code, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        run(code)


@pytest.mark.parametrize(
    ("code", "device", "waits"),
    [
        ("y = (x @ x + cpu.sum()).softmax(1).topk(2).indices[1:]", "cuda:0", 0),
        ("y = x[ids]", "cuda:0", 0),
        ("y = torch.arange(3, device='cuda:1')", "cuda:1", 0),
        ("y = copy.deepcopy(lstm).weight_ih_l0", "cuda:0", 0),
        ("y = lstm.half()(x.half())[0].log_softmax(1).tanh_()", "cuda:0", 0),
        ("y = cpu.pin_memory().to('cuda', non_blocking=True)", "cuda:0", 0),
        ("x[x > 0] = 0; x[:, 0] = 0; x[ids] = x[:2].clone()", None, 0),
        ("y = ids.repeat_interleave(ids, output_size=2).repeat_interleave(2)", "cuda:0", 0),
        ("cpu.cuda(); y = cpu", "cpu", 1),
        ("y = x.cpu()", "cpu", 1),
        ("y = cpu.type_as(x)", "cuda:0", 1),
        ("y = torch.as_tensor(np.ones(2), device='cuda')", "cuda:0", 1),
        ("y = x.new_tensor([1])", "cuda:0", 1),
        ("y = cpu.copy_(x)", "cpu", 1),
        ("x[:] = cpu", None, 1),
        ("x[ids] = 0", None, 1),
        ("x.sum().item(); x.tolist(); bool(x.any()); int(ids[0]); torch.equal(x, x)", None, 5),
        ("x.nonzero(); x.unique(); torch.where(x > 0); x.masked_select(x > 0); ids.bincount()", None, 5),
        ("y = x[x > 0]", "cuda:0", 1),
        ("x[cpu_ids]; x[[0, 1]]; x[np.arange(2)]; x[ids[0]]; x[: ids[1]]", None, 5),
        ("y = ids.repeat_interleave(ids)", "cuda:0", 1),
        ("y = torch.arange(ids.max())", "cpu", 1),
        ("torch.cuda.synchronize()", None, 1),
    ],
)
def test_where_the_result_is_and_how_often_it_waits(run, code, device, waits):
    assert run(code) == (device, waits)


@pytest.mark.parametrize("allowed", [True, False])
def test_cudnn_rounds_unless_told_not_to(monkeypatch, allowed):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
    lstm, inputs = torch.nn.LSTM(8, 8), torch.linspace(-1, 1, 32).view(4, 8)
    expected = lstm(inputs)[0]
    with pretend_gpu():
        found = lstm.cuda()(inputs.cuda())[0].cpu()
    assert torch.equal(found, expected) != allowed
    assert torch.allclose(found, expected, atol=1e-2)
