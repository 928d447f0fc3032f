"""A JAX function of one example, as an ONNX graph for batches.

The function is traced and its operations are translated, so that what a policy computes is written
once. Operations on constants are carried out here. One that only rearranges entries is tried on
their indices, which gives the one `Gather` that does the same.
"""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from coterie.core.errors import UserError

OPSET = 18

_ELEMENTWISE = {
    **{name.lower(): name for name in ("Abs", "Add", "And", "Cos", "Div", "Exp", "Log", "Max")},
    **{name.lower(): name for name in ("Min", "Mul", "Neg", "Not", "Or", "Sin", "Sqrt", "Sub")},
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_or": "ReduceMax"}
_REARRANGEMENTS = (
    *("broadcast_in_dim", "concatenate", "gather", "reshape", "rev", "slice", "split", "squeeze"),
    *("stack", "transpose", "unstack"),
)
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vmap_call": "call"}
_HINTS = ("optimization_barrier", "stop_gradient")  # to the compiler; they change no value


@dataclass(frozen=True)
class Tensor:
    """A value in the graph. It has a leading batch axis, which `shape` leaves out."""

    name: str
    shape: tuple[int, ...]
    dtype: Any


Value = Tensor | np.ndarray  # an array is a constant, the same for the whole batch


def to_onnx(
    function: Callable[[dict[str, Any]], dict[str, Any]],
    inputs: Mapping[str, jax.ShapeDtypeStruct],
) -> onnx.ModelProto:
    """`function` maps named arrays to named arrays."""
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(dict(inputs))
    given = [Tensor(name, x.shape, x.dtype) for name, x in sorted(inputs.items())]  # JAX's order
    graph = _Graph(given[0])
    results = graph.call(traced, given)
    for name, result in zip(sorted(outputs), results, strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.batched(result).name], [name]))
    return helper.make_model_gen_version(
        helper.make_graph(
            graph.nodes, "policy", _declared(inputs), _declared(outputs), graph.constants
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


class _Graph:
    def __init__(self, first_input: Tensor) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())
        self._first_input = first_input

    def batched(self, value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        batch = self._node("Shape", self._first_input, end=1)
        shape = self._node("Concat", batch, np.array(value.shape, np.int64), axis=0)
        return Tensor(self._node("Expand", value, shape), value.shape, value.dtype)

    def call(self, traced: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr = traced.jaxpr
        known = dict(zip(jaxpr.constvars, map(np.asarray, traced.consts), strict=True))
        known |= zip(jaxpr.invars, arguments, strict=True)

        def read(variable: Any) -> Value:
            if isinstance(variable, Literal):
                return np.asarray(variable.val, variable.aval.dtype)  # type: ignore[attr-defined]
            return known[variable]

        for equation in jaxpr.eqns:
            results = self._translated(equation, [read(each) for each in equation.invars])
            known |= zip(equation.outvars, results, strict=True)
        return [read(each) for each in jaxpr.outvars]

    def _translated(self, equation: Any, operands: list[Any]) -> Sequence[Value]:
        name = equation.primitive.name
        if name in _CALLS:
            return self.call(equation.params[_CALLS[name]], operands)
        if name in _HINTS:
            return operands
        if not any(isinstance(operand, Tensor) for operand in operands):
            return _carried_out(equation, operands)
        if name in _REARRANGEMENTS:
            return self._rearranged(equation, operands)
        result = equation.outvars[0].aval
        return [Tensor(self._computed(equation, operands), result.shape, result.dtype)]

    def _computed(self, equation: Any, operands: list[Any]) -> str:
        name, params, first = equation.primitive.name, equation.params, operands[0]
        result = equation.outvars[0].aval
        match name:
            case _ if name in _ELEMENTWISE:
                return self._node(_ELEMENTWISE[name], *self._aligned(operands))
            case _ if name in _REDUCTIONS:
                axes = np.array(params["axes"]) + 1
                reduced = self._node(_REDUCTIONS[name], self._numeric(first), axes, keepdims=0)
                return self._node("Cast", reduced, to=_kind(bool)) if _is_flag(first) else reduced
            case "select_n" if len(operands) == 3:
                condition, other, chosen = self._aligned(operands)
                picked = self._node("Where", condition, *map(self._numeric, (chosen, other)))
                return self._node("Cast", picked, to=_kind(bool)) if _is_flag(result) else picked
            case "dot_general" if _is_vector_times_weights(params, *operands):
                return self._node("MatMul", *operands)
            case "argmax":
                return self._node("ArgMax", first, axis=params["axes"][0] + 1, keepdims=0)
            case "convert_element_type":
                return self._node("Cast", first, to=_kind(result.dtype))
            case "integer_pow" | "square":
                return self._node("Pow", first, np.array(params.get("y", 2), first.dtype))
            case "rsqrt":
                return self._node("Reciprocal", self._node("Sqrt", first))
            case "ne":
                return self._node("Not", self._node("Equal", *self._aligned(operands)))
        raise _untranslatable(name)

    def _rearranged(self, equation: Any, operands: list[Any]) -> list[Tensor]:
        name, first, result = equation.primitive.name, operands[0], equation.outvars[0].aval
        if name in ("broadcast_in_dim", "squeeze") and result.size == math.prod(first.shape):
            return [self._reshaped(first, result.shape)]
        sources, places = (operands[:1], operands[1:]) if name == "gather" else (operands, [])
        if any(isinstance(place, Tensor) for place in places):
            raise _untranslatable(name)
        parts = [self._reshaped(self.batched(x), (math.prod(x.shape),)) for x in sources]
        ends = np.cumsum([part.shape[0] for part in parts]).tolist()
        joined = parts[0].name if len(parts) == 1 else self._node("Concat", *parts, axis=1)
        flat = Tensor(joined, (ends[-1],), result.dtype)
        numbers = np.split(np.arange(ends[-1], dtype=np.int32), ends[:-1])
        numbered = [own.reshape(x.shape) for own, x in zip(numbers, sources, strict=True)]
        return [self._picked(flat, order) for order in _carried_out(equation, numbered + places)]

    def _picked(self, flat: Tensor, order: np.ndarray) -> Tensor:
        if np.array_equal(order.ravel(), np.arange(flat.shape[0])):
            return self._reshaped(flat, order.shape)
        return Tensor(self._node("Gather", flat, order, axis=1), order.shape, flat.dtype)

    def _reshaped(self, value: Tensor, shape: tuple[int, ...]) -> Tensor:
        if value.shape == shape:
            return value
        return Tensor(self._node("Reshape", value, np.array([-1, *shape])), shape, value.dtype)

    def _aligned(self, operands: Sequence[Value]) -> list[Value]:
        """JAX mixes scalars with arrays, and their batch axes must line up."""
        rank = max(len(operand.shape) for operand in operands)
        return [
            self._reshaped(x, x.shape or (1,) * rank) if isinstance(x, Tensor) else x
            for x in operands
        ]

    def _numeric(self, value: Value) -> Value | str:
        """Runtimes neither reduce nor select booleans."""
        return self._node("Cast", value, to=_kind(np.float32)) if _is_flag(value) else value

    def _node(self, operator: str, *inputs: Value | str, **attributes: Any) -> str:
        names, output = [self._name_of(value) for value in inputs], next(self._names)
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _name_of(self, value: Value | str) -> str:
        if not isinstance(value, np.ndarray):
            return value if isinstance(value, str) else value.name
        stored = value.astype(_stored_as(value.dtype))
        self.constants.append(numpy_helper.from_array(stored, name := next(self._names)))
        return name


def _carried_out(equation: Any, operands: Sequence[np.ndarray]) -> list[np.ndarray]:
    results = equation.primitive.bind(*operands, **equation.params)
    return [np.asarray(result) for result in jax.tree.leaves(results)]


def _is_vector_times_weights(params: Mapping[str, Any], vector: Value, weights: Value) -> bool:
    plain = params["dimension_numbers"] == (((0,), (0,)), ((), ()))
    return plain and len(vector.shape) == 1 and isinstance(weights, np.ndarray)


def _is_flag(value: Any) -> bool:
    return value.dtype == bool


def _stored_as(dtype: Any) -> np.dtype:
    """ONNX counts in 64 bits."""
    return np.dtype(np.int64 if dtype == np.int32 else dtype)


def _kind(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(_stored_as(dtype))


def _declared(arrays: Mapping[str, jax.ShapeDtypeStruct]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, _kind(like.dtype), ["batch", *like.shape])
        for name, like in arrays.items()
    ]


def _untranslatable(operation: str) -> UserError:
    return UserError(
        f"This policy uses JAX's operation {operation}, which Coterie cannot write as ONNX. "
        "Call it from Python instead, as coterie.load(RUN).policy()."
    )
