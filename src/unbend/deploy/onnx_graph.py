"""A model as an ONNX graph of elementwise operators, and its check in ONNX Runtime."""

from collections.abc import Callable
from functools import cache, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import helper

from unbend.graph.ports import State, lanes, to_lanes
from unbend.graph.program import Operand, Product
from unbend.graph.rewriting import in_order_of_addition
from unbend.graph.states import Arithmetic, advanced, averaging_shift, states_of
from unbend.graph.stream import FAR
from unbend.measure import nmse_db
from unbend.models.model import Model
from unbend.models.scaling import SILENCERS
from unbend.signals import Samples

_PRODUCER = "unbend"
_OPSET, _IR_VERSION = 13, 7  # those of ONNX 1.8, which old importers know too
_TIME, _LANE, _END = 1, 2, 2**31 - 1


class _Graph:
    """Collects nodes. Each call gives the name of a tensor, and equal calls give the same."""

    def __init__(self, prefix: str = "t") -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.stored: dict[str, onnx.TensorProto] = {}
        self.node = cache(self._node)

    def _node(self, op: str, *inputs: str, **attributes: int) -> str:
        name = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))  # type: ignore[arg-type]
        return name

    def store(self, value: float | list[int], name: str = "") -> str:
        name, kind = name or repr(value), np.int64 if isinstance(value, list) else np.float32
        self.stored[name] = onnx.numpy_helper.from_array(np.array(value, kind), name)
        return name

    def cut(self, tensor: str, start: int, stop: int, axis: int = _TIME) -> str:
        if (start, stop) == (0, _END):
            return tensor
        return self.node("Slice", tensor, *(self.store([n]) for n in (start, stop, axis)))

    def function(self, op: str, total: str) -> str:
        node = self.node
        functions: dict[str, Callable[[], str]] = {
            "sum": lambda: total,
            "step": lambda: node("Relu", node("Sign", total)),
            "limit": lambda: node("Reciprocal", node("Sqrt", node("Max", total, self.store(1.0)))),
        }
        return functions[op]() if op in functions else node(op.capitalize(), total)


def onnx_file(model: Model, name: str) -> bytes:
    """From x[batch, samples, lanes] to y, which is what calling the model gives for each batch.

    A step's tensor starts where all that it reads is known, so each delay is a slice.
    """
    program, values, graph = model.program, model.values(), _Graph()
    steps, reach = program.steps, program.reach
    silenced = {group[0]: group[1] for group in program.tags[SILENCERS]}
    # One more sample of silence than the delays need shows each step's resting value.
    before, far = program.memory + 1, FAR * model.full_scale
    x = graph.node("Clip", "x", graph.store(-far), graph.store(far))
    x = graph.node("Pad", x, graph.store([0, before, 0, 0, program.latency, 0]))
    if states := states_of(program.inputs):
        x = graph.node("Concat", x, _followed(graph, x, states, model), axis=_LANE)

    def read(operand: Operand, start: int) -> str:
        index, delay = operand
        if is_steady(index):
            return tensor(index)
        return graph.cut(tensor(index), start - delay - reach[index], -delay or _END)

    @cache
    def is_steady(index: int) -> bool:
        return steps[index].op != "input" and all(map(is_steady, steps[index].reads))

    def add(start: int, total: str, product: Product) -> str:
        factors = [read(operand, start) for operand in product.operands] or [graph.store(1.0)]
        term = graph.node("Mul", *factors) if len(factors) > 1 else factors[0]
        if not total:
            return term if product.sign > 0 else graph.node("Neg", term)
        return graph.node("Add" if product.sign > 0 else "Sub", total, term)

    @cache
    def tensor(index: int) -> str:
        op, products, label = steps[index]
        if index in silenced:  # taking off the very float that silence gives leaves exactly zero
            resting = tensor(silenced[index])
            return graph.node(
                "Neg", resting if is_steady(silenced[index]) else graph.cut(resting, 0, 1)
            )
        if op == "input":
            return graph.cut(x, int(label), int(label) + 1, _LANE)
        if isinstance(label, str) and op == "coefficient":
            return graph.store(values[label], f"coefficient {label}")
        if op == "constant":
            return graph.store(float(label))
        ordered = (products[n] for n in in_order_of_addition(program, index))
        total = reduce(lambda sum_, product: add(reach[index], sum_, product), ordered, "")
        return graph.function(op, total or graph.store(0.0))

    def result(index: int) -> str:
        if is_steady(index):
            zeros = graph.node("Mul", graph.cut(x, 0, 1, _LANE), graph.store(0.0))
            return graph.cut(
                graph.node("Add", zeros, tensor(index)), before + program.latency, _END
            )
        return read(Operand(index, 0), before + program.latency)

    for index in range(len(steps)):  # in order, which keeps the recursion shallow
        tensor(index)
    results = [*map(result, program.results)]
    graph.nodes.append(helper.make_node("Concat", results, ["y"], "y", axis=_LANE))
    ends = (
        [helper.make_tensor_value_info(end, onnx.TensorProto.FLOAT, ["batch", "samples", count])]
        for end, count in (("x", len(lanes(program.given))), ("y", len(results)))
    )
    made = helper.make_model(
        helper.make_graph(graph.nodes, name, next(ends), next(ends), [*graph.stored.values()]),
        producer_name=_PRODUCER,
        doc_string=f"A {model.role}, {model.structure}.",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    return made.SerializeToString()


def _followed(graph: _Graph, x: str, states: list[State], model: Model) -> str:
    """The states of I and Q, a lane each, by a scan over the samples in double precision."""
    double, body = onnx.TensorProto.DOUBLE, _Graph("state")

    def constant(owner: _Graph, values: list[float]) -> str:
        name = f"double {values}"
        owner.stored[name] = onnx.numpy_helper.from_array(np.array(values), name)
        return name

    attack, release = (
        constant(body, [2.0**-shift for shift in side]) for side in zip(*states, strict=True)
    )
    do = Arithmetic(*(partial(body.node, op) for op in ("Add", "Sub", "Mul", "Max")))
    held = advanced("held", "power", attack, release, do)
    ins, outs = (
        [helper.make_tensor_value_info(name, double, None) for name in names]
        for names in (("held", "power"), (held, body.node("Identity", held)))
    )
    step = helper.make_graph(body.nodes, "states", ins, outs, [*body.stored.values()])
    wide = graph.node("Cast", x, to=double)
    power = graph.node("ReduceSum", graph.node("Mul", wide, wide), graph.store([_LANE]))
    power = graph.node("Mul", power, constant(graph, [0.5 ** averaging_shift(model.wiring.count)]))
    power = graph.node("Min", power, constant(graph, [model.state_limit**2]))
    first = graph.node("Squeeze", graph.cut(power, 0, 1), graph.store([_TIME]))
    rest = graph.node("Mul", first, constant(graph, [0.0] * len(states)))
    axes: dict[str, Any] = {
        "scan_input_axes": [_TIME],
        "scan_output_axes": [_TIME],
        "num_scan_inputs": 1,
    }
    graph.nodes.append(
        helper.make_node("Scan", [rest, power], ["last", "states"], body=step, **axes)
    )
    return graph.node("Cast", "states", to=onnx.TensorProto.FLOAT)


def is_own(path: Path) -> bool:
    """Whether `onnx_file` made this file."""
    try:
        return onnx.load(path, load_external_data=False).producer_name == _PRODUCER
    except (OSError, DecodeError):
        return False


def runtime_error_db(file: bytes, model: Model, x: Samples) -> float:
    """The NMSE of ONNX Runtime's output for `x` against the model's."""
    x, program = x.astype(np.complex64 if model.is_complex else np.float32), model.program
    session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    (y,) = session.run(None, {"x": to_lanes(x, program.given)[None]})
    return nmse_db(y.ravel(), to_lanes(model.limited(x), program.outputs).ravel())
