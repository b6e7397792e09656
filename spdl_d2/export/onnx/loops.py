"""Making ONNX loops of the turns that `modeling.loops` has marked in a traced graph."""

import onnx
from onnx import NodeProto, TensorProto, helper

from ...modeling.loops import END_MARK, MARKS_DOMAIN, START_MARK


def _loop(start: NodeProto, body: list[NodeProto], end: NodeProto) -> NodeProto:
    """A start mark passes on the turn, the count and the state; an end mark, turn and state."""
    turn, _, *state = start.output
    goes_on, still_goes_on = f"{turn}/goes_on", f"{turn}/still_goes_on"
    # A body's outputs must be made within it.
    results = [f"{name}/next" for name in state]
    copies = [
        helper.make_node("Identity", [source], [copy])
        for source, copy in zip([goes_on, *end.input[1:]], [still_goes_on, *results], strict=True)
    ]
    graph = helper.make_graph(
        [*body, *copies],
        f"{start.name}/body",
        [
            helper.make_tensor_value_info(turn, TensorProto.INT64, []),
            helper.make_tensor_value_info(goes_on, TensorProto.BOOL, []),
            *map(helper.make_empty_tensor_value_info, state),
        ],
        [
            helper.make_tensor_value_info(still_goes_on, TensorProto.BOOL, []),
            *map(helper.make_empty_tensor_value_info, results),
        ],
    )
    _, count, *first_state = start.input
    return helper.make_node("Loop", [count, "", *first_state], end.output[1:], end.name, body=graph)


def close_loops(model: onnx.ModelProto) -> onnx.ModelProto:
    """Move all that depends on a start mark, up to its end mark, into a loop.

    Whatever else a turn reads, such as the weights, stays outside and is shared.
    """
    outside: list[NodeProto] = []
    marked: list[NodeProto] = []
    in_turn: set[str] = set()
    for node in model.graph.node:
        if node.op_type == END_MARK:
            outside.append(_loop(marked[0], marked[1:], node))
            marked, in_turn = [], set()
        elif node.op_type == START_MARK or in_turn.intersection(node.input):
            marked.append(node)
            in_turn.update(node.output)
        else:
            outside.append(node)
    closed = onnx.ModelProto()
    closed.CopyFrom(model)
    for field in ("node", "value_info"):
        closed.graph.ClearField(field)
    closed.graph.node.extend(outside)
    closed.ClearField("opset_import")
    closed.opset_import.extend(x for x in model.opset_import if x.domain != MARKS_DOMAIN)
    return closed
