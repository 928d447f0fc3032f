"""MuJoCo's C engine as a stateless call inside a compiled program."""

import queue
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array
from mujoco.batch import Batch, SimulationError

from coterie.core.host import call_host
from coterie.envs.physics import STATE, Physics, Simulation

_BLOCK = 256  # simulations in one call of the engine; a larger batch takes several
_BLOW_UPS = [
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
]


class CPhysics(Physics):
    def __init__(
        self,
        model: mujoco.MjModel,
        substeps: int,
        fields: Sequence[str],
        precise: Sequence[str],
        resized: str | None = None,
    ) -> None:
        super().__init__(model, substeps, fields, precise, resized)
        # One for each device, and made now: making them inside a callback crashes the process.
        self._idle: queue.SimpleQueue[_Batched | _OneByOne] = queue.SimpleQueue()
        for _ in jax.local_devices(backend="cpu"):
            one_by_one = "cfrc_ext" in fields and not self._feels_forces
            self._idle.put(
                _OneByOne(model, fields) if one_by_one else _Batched(model, fields, resized)
            )

    def place(
        self, qpos: Array, qvel: Array, *, size: Array | None = None, where: Array | None = None
    ) -> Simulation:
        def load(engine: Any, qpos: np.ndarray, qvel: np.ndarray) -> None:
            engine.rows[: len(qpos)] = self._fresh_row
            engine.bound["qpos"][: len(qpos)], engine.bound["qvel"][: len(qpos)] = qpos, qvel

        return self._call(load, 0, [qpos, qvel], size, where)

    def advance(
        self,
        simulation: Simulation,
        control: Array,
        *,
        size: Array | None = None,
        where: Array | None = None,
    ) -> Simulation:
        def load(engine: Any, rows: np.ndarray, control: np.ndarray) -> None:
            engine.rows[: len(rows)] = rows.view(np.float64)
            engine.bound["ctrl"][: len(rows)] = control

        return self._call(load, self.substeps, [simulation.row, control], size, where)

    def _call(
        self,
        load: Callable[..., None],
        substeps: int,
        inputs: list[Array],
        size: Array | None,
        where: Array | None,
    ) -> Simulation:
        names = [*self._shapes, *self._precise]
        results = [jax.ShapeDtypeStruct((2 * self._fresh_row.size,), jnp.uint32)]
        results += [jax.ShapeDtypeStruct(self._shapes[name], jnp.float32) for name in names]

        def simulate(engine: Any, outputs: list[np.ndarray], given: list[np.ndarray]) -> None:
            for start in range(0, len(outputs[0]), _BLOCK):
                block = [array[start : start + _BLOCK] for array in given]
                load(engine, *block[:2])
                if size is not None:
                    engine.sizes[: len(block[0])] = block[2]
                engine.run(len(block[0]), substeps)
                self._read(engine, *(array[start : start + _BLOCK] for array in outputs))

        def on_host(*arrays: np.ndarray) -> None:
            outputs, given = list(arrays[: len(results)]), list(arrays[len(results) :])
            engine = self._idle.get()
            try:
                if where is None or (wanted := given.pop()).all():
                    return simulate(engine, outputs, given)
                few = [output[wanted] for output in outputs]
                simulate(engine, few, [array[wanted] for array in given])
                for output, values in zip(outputs, few, strict=True):
                    output[:], output[wanted] = 0, values
            finally:
                self._idle.put(engine)

        optional = [array for array in (size, where) if array is not None]
        row, *values = call_host(on_host, results, *inputs, *optional)
        residues = values[len(self._shapes) :]
        fields = dict(zip(self._shapes, values, strict=False))
        return Simulation(row, fields, dict(zip(self._precise, residues, strict=True)))

    def _read(self, engine: Any, rows: np.ndarray, *outputs: np.ndarray) -> None:
        count = len(rows)
        rows.view(np.float64)[:] = engine.rows[:count]
        fields = dict(zip(self._shapes, outputs, strict=False))
        for name, output in fields.items():
            output[:] = engine.bound[name][:count]
        for name, output in zip(self._precise, outputs[len(fields) :], strict=True):
            output[:] = engine.bound[name][:count] - fields[name]
        if engine.broken:
            for output in outputs:
                output[engine.broken] = np.nan


class _Batched:
    def __init__(
        self, model: mujoco.MjModel, fields: Sequence[str], resized: str | None = None
    ) -> None:
        self._batch = Batch(model, _BLOCK, nthread=1)
        if resized:
            self.sizes = self._batch.expand("geom_size")[:, model.geom(resized).id, 0]
        self._ids = np.arange(_BLOCK, dtype=np.int32)
        self.rows = self._batch.state
        self.bound = {name: self._batch.bind(name) for name in (*fields, "qpos", "qvel", "ctrl")}
        self.broken: list[int] = []

    def run(self, count: int, substeps: int) -> None:
        self.broken = []
        try:
            if substeps:
                self._batch.step(self._ids[:count], substeps)
            else:
                self._batch.forward(self._ids[:count])
        except SimulationError as error:
            self.broken += error.ids.tolist()
        counts = self._batch.warning[:count]
        if counts.any():
            self.broken += np.flatnonzero(counts[:, _BLOW_UPS, 1].any(1)).tolist()
            counts[:] = 0


class _OneByOne:
    """For tasks that read `cfrc_ext` as Gymnasium does, by a call that `Batch` cannot make."""

    def __init__(self, model: mujoco.MjModel, fields: Sequence[str]) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        holder = _Batched(model, ())  # never stepped: it knows where each part of a row lies
        self._derived = {
            name: getattr(self._data, name) for name in fields if name not in holder.bound
        }
        self.rows = holder.rows
        self.bound = holder.bound | {
            name: np.zeros((_BLOCK, *field.shape)) for name, field in self._derived.items()
        }
        self.broken: list[int] = []

    def run(self, count: int, substeps: int) -> None:
        model, data, counts = self._model, self._data, self._data.warning.number
        self.broken = []
        for index, row in enumerate(self.rows[:count]):
            mujoco.mj_setState(model, data, row, STATE)
            if substeps:
                mujoco.mj_step(model, data, substeps)
                mujoco.mj_rnePostConstraint(model, data)
            else:
                mujoco.mj_forward(model, data)
                data.cfrc_ext[:] = 0
            mujoco.mj_getState(model, data, row, STATE)
            for name, field in self._derived.items():
                self.bound[name][index] = field
            if counts[_BLOW_UPS].any():
                self.broken.append(index)
                counts[:] = 0
