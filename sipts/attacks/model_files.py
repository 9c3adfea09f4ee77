"""Classifiers saved as TorchScript, by `torch.export` or as ONNX. Like a script, such a file can run code."""

from pathlib import Path
from typing import Any

from sipts.attacks.classifier import one_line, scores_in
from sipts.attacks.install_hint import install_hint
from sipts.errors import SiptsError

with install_hint():
    import torch
    from torch.export.passes import move_to_device_pass

ONNX_TYPES = {"tensor(float)": torch.float32, "tensor(float16)": torch.float16, "tensor(double)": torch.float64}


def load_model_file(path: Path, device: torch.device) -> torch.nn.Module:
    if path.suffix.lower() == ".onnx":
        return OnnxModel(path, device)
    if path.suffix.lower() == ".pt2":
        return ExportedModel(path, device)
    try:
        return torch.jit.load(path, map_location=device)
    except (RuntimeError, ValueError) as error:
        raise SiptsError(
            f"{path} is not TorchScript, and is not named .pt2 or .onnx. If it holds only weights, give a "
            f"module:function that builds the model and loads them ({one_line(error)})"
        ) from error


class FixedInputModel(torch.nn.Module):
    """A model whose file fixes the type of its input, and perhaps how many images it takes at once."""

    input_type: torch.dtype
    batch_size: Any
    """A number where it is fixed, and otherwise the file's symbol for it."""

    def scores(self, images: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        images, count = images.to(self.input_type), len(images)
        if not isinstance(self.batch_size, int):
            return self.scores(images)
        filled = torch.cat([images, images[-1:].expand(-count % self.batch_size, -1, -1, -1)])
        return torch.cat([self.scores(batch) for batch in filled.split(self.batch_size)])[:count]


class ExportedModel(FixedInputModel):
    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__()
        program = move_to_device_pass(torch.export.load(path), device)
        inputs = [node for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
        example = _only_input(path, inputs).meta["val"]
        self.input_type, self.batch_size, self.program = example.dtype, example.shape[0], program.module()

    def scores(self, images: torch.Tensor) -> torch.Tensor:
        return scores_in(self.program(images), len(images))


class OnnxModel(FixedInputModel):
    """Run by ONNX Runtime, which gives no gradients."""

    def __init__(self, path: Path, device: torch.device) -> None:
        super().__init__()
        with install_hint():
            import onnxruntime

        on_gpu = ["CUDAExecutionProvider"] if device.type == "cuda" else []
        self.session = onnxruntime.InferenceSession(path, providers=[*on_gpu, "CPUExecutionProvider"])
        self.input = _only_input(path, self.session.get_inputs())
        if self.input.type not in ONNX_TYPES or len(self.input.shape) != 4:
            raise SiptsError(f"{path} takes a {self.input.type} of {self.input.shape}, not a batch of float images")
        self.input_type, self.batch_size = ONNX_TYPES[self.input.type], self.input.shape[0]
        self.channels_last = self.input.shape[3] in (1, 3) and self.input.shape[1] not in (1, 3)

    def scores(self, images: torch.Tensor) -> torch.Tensor:
        images = images.detach().permute(0, 2, 3, 1) if self.channels_last else images.detach()
        names = [output.name for output in self.session.get_outputs()]
        wanted = "logits" if "logits" in names else names[0]
        return torch.from_numpy(self.session.run([wanted], {self.input.name: images.contiguous().cpu().numpy()})[0])


def _only_input(path: Path, inputs: list[Any]) -> Any:
    if len(inputs) != 1:
        raise SiptsError(f"{path} takes {len(inputs)} inputs, but a classifier takes only the images")
    return inputs[0]
