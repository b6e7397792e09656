"""From the detection graph to an ONNX model, and from that to the file's final form."""

import io
import json
import logging
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError
from onnxruntime.quantization import QuantType, quantize_dynamic

from ... import __version__
from .graph import PUBLIC_OUTPUTS, DetectionGraph, GraphOutputs

OPSET = 18  # The first whose Resize is antialiased.
FORMAT = 1  # Of the file's inputs, outputs and metadata.
_PRODUCER = "spdl_d2"
_TRACED_IMAGE = (96, 128, 3)
_IN_A_BACKBONE_LAYER = re.compile("/backbone/.+/")  # Not its own work on the position embeddings.
_ANTIALIASED_BICUBIC = "aten::_upsample_bicubic2d_aa"


def _antialiased_bicubic(graph: Any, maps: Any, size: Any, *unused: Any) -> Any:
    """Resizing as Pillow's bicubic filter does it, which torch cannot export by itself."""
    first_two = graph.op("Constant", value_t=torch.tensor([0, 1]))
    batch_and_channels = graph.op("Gather", graph.op("Shape", maps), first_two, axis_i=0)
    size = graph.op("Cast", size, to_i=onnx.TensorProto.INT64)
    shape = graph.op("Concat", batch_and_channels, size, axis_i=0)
    omitted = graph.op("prim::Constant")
    omitted.setType(torch._C.OptionalType.ofTensor())
    options = {"mode_s": "cubic", "antialias_i": 1, "cubic_coeff_a_f": -0.5, "exclude_outside_i": 1}
    return graph.op("Resize", maps, omitted, omitted, shape, **options)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporters warn of what they might get wrong. The check finds out whether they did."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)


def _without_aliases(model: onnx.ModelProto) -> onnx.ModelProto:
    """Torch passes a weight's second use through an Identity, which hides it from quantising."""
    nodes, weights = model.graph.node, {x.name for x in model.graph.initializer}
    is_alias = [x.op_type == "Identity" and x.input[0] in weights for x in nodes]
    originals = {x.output[0]: x.input[0] for x in compress(nodes, is_alias)}
    for index in reversed(range(len(nodes))):
        if is_alias[index]:
            del nodes[index]
        else:
            nodes[index].input[:] = [originals.get(name, name) for name in nodes[index].input]
    return model


def trace(graph: DetectionGraph) -> onnx.ModelProto:
    """The graph for images of any size, with all of `GraphOutputs`. Its loops are only marked."""
    random = torch.Generator().manual_seed(0)
    image = torch.randint(256, _TRACED_IMAGE, dtype=torch.uint8, generator=random)
    axes = {name: {0: "detections"} for name in PUBLIC_OUTPUTS}
    axes |= {f"all_{name}": {0: "all_detections"} for name in PUBLIC_OUTPUTS}
    axes |= {"image": {0: "height", 1: "width"}, "pixels": {2: "input_height", 3: "input_width"}}
    data = io.BytesIO()
    torch.onnx.register_custom_op_symbolic(_ANTIALIASED_BICUBIC, _antialiased_bicubic, OPSET)
    try:
        with _quietly(), torch.no_grad():
            torch.onnx.export(
                graph.eval(),
                (image,),
                data,  # type: ignore[arg-type]
                input_names=["image"],
                output_names=list(GraphOutputs._fields),
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,  # The newer exporter cannot follow sizes computed from other sizes.
            )
    finally:
        torch.onnx.unregister_custom_op_symbolic(_ANTIALIASED_BICUBIC, OPSET)
    return _without_aliases(onnx.load_from_string(data.getvalue()))


def _transpose_gemm_weights(model: onnx.ModelProto) -> None:
    """Before 1.32, ONNX Runtime's quantiser does so at each use, which breaks a shared weight."""
    weights, transposed = {x.name: x for x in model.graph.initializer}, {}
    for node in model.graph.node:
        flag = next((x for x in node.attribute if x.name == "transB" and x.i), None)
        if node.op_type == "Gemm" and flag and (name := node.input[1]) in weights:
            values = onnx.numpy_helper.to_array(weights[name]).T
            transposed[name] = onnx.numpy_helper.from_array(values, f"{name}.T")
            flag.i, node.input[1] = 0, f"{name}.T"
    model.graph.initializer.extend(transposed.values())


def quantize(model: onnx.ModelProto) -> onnx.ModelProto:
    """With the backbone's linear layers in int8. The small head stays as exact as it was.

    The loops must still be open, so that the backbone in them shares the quantised weights.
    """
    _transpose_gemm_weights(model)
    layers = [node.name for node in model.graph.node if _IN_A_BACKBONE_LAYER.search(node.name)]
    with tempfile.TemporaryDirectory() as folder, _quietly():
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantize_dynamic(
            source,
            target,
            op_types_to_quantize=["MatMul"],
            nodes_to_quantize=layers,
            per_channel=True,
            weight_type=QuantType.QInt8,
            reduce_range=True,  # With all 8 bits, sums overflow on x86 CPUs that lack VNNI.
        )
        return onnx.load(target)


def finish(model: onnx.ModelProto, graph: DetectionGraph, classes: Sequence[str]) -> bytes:
    """The file's content. The outputs that only the check needs are taken from `model`."""
    del model.graph.output[len(PUBLIC_OUTPUTS) :]
    model.producer_name, model.producer_version = _PRODUCER, __version__
    metadata = {
        "names": list(classes),
        "thresholds": graph.thresholds.tolist(),
        "max_objects": graph.model.postprocessing.limit,
        "white_level": graph.model.resize.white_level,
        "format": FORMAT,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(x) for key, x in metadata.items()})
    return model.SerializeToString()


def is_our_file(path: Path) -> bool:
    try:
        return onnx.load_from_string(path.read_bytes()).producer_name == _PRODUCER
    except DecodeError:
        return False
