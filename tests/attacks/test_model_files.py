import copy

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper

from sipts.attacks.classifier import fingerprint, logits, to_floats
from sipts.attacks.generate import generate
from sipts.attacks.loading import load_classifier
from sipts.errors import SiptsError
from tests.attacks import tiny

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit")

IMAGES = to_floats(tiny.images(5)[0])
EXAMPLE = (torch.tensor(IMAGES[:2]),)


def with_softmax():
    return torch.nn.Sequential(copy.deepcopy(tiny.classifier()), torch.nn.Softmax(1)).eval()


def save_onnx(path, shape=("N", 3, 12, 12), element=onnx.TensorProto.FLOAT, bias=0):
    """The tiny classifier, written node by node, since PyTorch's exporter takes seconds."""
    weights = [numpy_helper.from_array(w.numpy() + bias, f"w{i}") for i, w in enumerate(tiny.classifier().parameters())]
    nodes = [
        helper.make_node("Cast", ["images"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Transpose", ["floats"], ["planes"], perm=[0, 3, 1, 2] if shape[3] == 3 else [0, 1, 2, 3]),
        helper.make_node("Conv", ["planes", "w0", "w1"], ["filtered"], strides=[2, 2]),
        helper.make_node("Tanh", ["filtered"], ["features"]),
        helper.make_node("Flatten", ["features"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w2", "w3"], ["scores"], transB=1),
    ]
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [shape[0], 3])
    graph = helper.make_graph(
        nodes, "tiny", [helper.make_tensor_value_info("images", element, shape)], [scores], weights
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9), path)


FILES = {
    "scripted.pt": lambda path: torch.jit.script(with_softmax()).save(path),
    "frozen.pth": lambda path: torch.jit.freeze(torch.jit.trace(with_softmax(), EXAMPLE)).save(path),
    "fixed.pt2": lambda path: torch.export.save(torch.export.export(with_softmax(), EXAMPLE), path),
    "dynamic.pt2": lambda path: torch.export.save(
        torch.export.export(with_softmax(), EXAMPLE, dynamic_shapes=[{0: torch.export.Dim("N")}]), path
    ),
    "dynamic.onnx": save_onnx,
    "fixed-channels-last.onnx": lambda path: save_onnx(path, (2, 12, 12, 3)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_model_file_answers_as_the_model_did_and_can_be_attacked(tmp_path, clean, out, name):
    FILES[name](tmp_path / name)
    loaded = load_classifier(str(tmp_path / name))
    difference = logits(loaded, IMAGES) - logits(tiny.classifier(), IMAGES)
    assert np.ptp(difference, axis=1).max() < 1e-3
    assert generate(loaded, clean, "square" if name.endswith(".onnx") else "pgd", out, eps=0.25, limit=3).kept == 3


def test_onnx_names_the_attacks_that_need_no_gradients_and_has_its_own_fingerprint(tmp_path, clean, out):
    save_onnx(tmp_path / "a.onnx")
    save_onnx(tmp_path / "b.onnx", bias=1)
    first, second = (load_classifier(str(tmp_path / name)) for name in ("a.onnx", "b.onnx"))
    assert fingerprint(first) != fingerprint(second)
    with pytest.raises(SiptsError, match=r"no gradients.*square, hopskipjump and localsearch"):
        generate(first, clean, "pgd", out)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("weights.pt", lambda path: torch.save(tiny.classifier().state_dict(), path), "holds only weights"),
        ("pickled.pt", lambda path: torch.save(tiny.classifier(), path), "not TorchScript"),
        ("text.pt2", lambda path: path.write_text("no model"), "cannot load classifier"),
        ("text.onnx", lambda path: path.write_text("no model"), "cannot load classifier"),
        ("bytes.onnx", lambda path: save_onnx(path, element=onnx.TensorProto.UINT8), "not a batch of float images"),
    ],
)
def test_other_files_are_refused(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(SiptsError, match=message):
        load_classifier(str(tmp_path / name))
