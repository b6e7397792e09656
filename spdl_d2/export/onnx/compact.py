"""Making a small detector's file simple enough for any runtime, and half as large."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

_FEWEST_HALVED = 1024  # Values. Smaller tensors are biases and constants, which stay exact.


def _fix_input_shape(model: onnx.ModelProto, side: int) -> None:
    """Torch asks the image for its channels as it resizes it, which leaves every shape open."""
    resizing = next(node for node in model.graph.node if node.op_type == "Resize")
    shape = numpy_helper.from_array(np.array([1, 3, side, side], np.int64), "input_shape")
    model.graph.initializer.append(shape)
    resizing.input[3] = shape.name
    model.graph.ClearField("value_info")


def _without_dead_ends(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime leaves them in, and OpenCV 4 must understand every node."""
    model = onnx.shape_inference.infer_shapes(model)
    inputs, outputs = ([x.name for x in ends] for ends in (model.graph.input, model.graph.output))
    return onnx.utils.Extractor(model).extract_model(inputs, outputs)


def _folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """With all that does not depend on the image worked out, such as the shapes."""
    options = onnxruntime.SessionOptions()
    # This level keeps to the standard operators.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    folded.ClearField("opset_import")  # It lists all that ONNX Runtime knows.
    folded.opset_import.extend(model.opset_import)
    return folded


def compact(model: onnx.ModelProto, side: int) -> onnx.ModelProto:
    """With fixed shapes behind the resizing to `side`, and the layers' weights in float16.

    A runtime widens those once, as it loads them.
    """
    _fix_input_shape(model, side)
    model = _without_dead_ends(_folded(model))
    graph, casts = model.graph, []
    weights = {x.input[1] for x in graph.node if x.op_type in ("Conv", "MatMul", "Gemm")}
    for tensor in graph.initializer:
        if (name := tensor.name) in weights and np.prod(tensor.dims) >= _FEWEST_HALVED:
            halved = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halved, f"{name}.float16"))
            casts.append(helper.make_node("Cast", [tensor.name], [name], to=TensorProto.FLOAT))
    nodes = [*casts, *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    return model
