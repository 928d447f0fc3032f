"""MuJoCo in JAX, for a GPU. Its simulations are laid out as the C engine's, so either can go on
from the other's."""

import copy
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from jax import Array, lax
from mujoco import mjx

from coterie.core import trees
from coterie.core.errors import UserError
from coterie.envs.backends.rows import as_row, from_row
from coterie.envs.backends.sensors import sensor_reader
from coterie.envs.physics import STATE, Physics, Simulation

# A batch waits for its slowest solve, and each line search takes all the steps that it may.
_MOST_ITERATIONS, _MOST_SEARCH_STEPS = 10, 10
_INTEGRATORS = {
    mjx.IntegratorType.EULER: mjx.euler,
    mjx.IntegratorType.RK4: mjx.rungekutta4,
    mjx.IntegratorType.IMPLICITFAST: mjx.implicit,
}

Fields = dict[str, Array]


class MjxPhysics(Physics):
    def __init__(
        self,
        model: mujoco.MjModel,
        substeps: int,
        fields: Sequence[str],
        precise: Sequence[str],
        resized: str | None = None,
    ) -> None:
        super().__init__(model, substeps, fields, precise, resized)
        try:
            self._read_sensors = sensor_reader(model)
            self._constants = _converted(model)
        except NotImplementedError as error:
            raise UserError(
                f"env.backend: MJX cannot simulate this model: {str(error).rstrip('.')}.\n"
                "Change the model, or stay on the CPU, with device=cpu env.backend=c."
            ) from None
        # MJX takes seconds to trace, and `jit` remembers a trace.
        self._place, self._advance = jax.jit(self._placed), jax.jit(self._advanced)

    def place(
        self, qpos: Array, qvel: Array, *, size: Array | None = None, where: Array | None = None
    ) -> Simulation:
        return _zero_unless(where, self._place(qpos, qvel, size))

    def advance(
        self,
        simulation: Simulation,
        control: Array,
        *,
        size: Array | None = None,
        where: Array | None = None,
    ) -> Simulation:
        return _zero_unless(where, self._advance(simulation.row, control, size))

    @jax.default_matmul_precision("highest")  # a GPU's default keeps only three digits
    def _placed(self, qpos: Array, qvel: Array, size: Array | None) -> Simulation:
        model, blank = self._loaded(size)
        given = blank.replace(qpos=qpos, qvel=qvel)
        data = mjx.forward(model, given)
        forces = _contact_forces(model, data) if self._feels_forces else blank._impl.cfrc_ext
        # `forward` normalises the quaternions, which the C engine leaves as they are.
        fields = self._fields(data, data.replace(qpos=qpos), forces)
        return self._simulation(mjx.get_state(model, given, STATE), fields, jnp.bool(True))

    @jax.default_matmul_precision("highest")
    def _advanced(self, row: Array, control: Array, size: Array | None) -> Simulation:
        model, blank = self._loaded(size)

        def substep(state: Array, _: None) -> tuple[Array, tuple[Fields, Array]]:
            given = mjx.set_state(model, blank, state, STATE).replace(ctrl=control)
            before = mjx.forward(model, given)
            after = _INTEGRATORS[model.opt.integrator](model, before)
            forces = _contact_forces(model, before if self._feels_forces else after)
            later = mjx.get_state(model, after, STATE)
            sound = jnp.all(jnp.abs(jnp.stack([state, later])) <= mujoco.mjMAXVAL)
            return later, (self._fields(before, after, forces), sound)

        state, (fields, sound) = lax.scan(substep, from_row(row), length=self.substeps)
        return self._simulation(state, trees.take(fields, -1), sound.all())

    def _loaded(self, size: Array | None) -> tuple[mjx.Model, mjx.Data]:
        model, blank = jax.tree.map(jnp.asarray, self._constants)
        if size is not None:
            geom = self.model.geom(self._resized).id
            model = model.replace(geom_size=model.geom_size.at[geom, 0].set(size))
        return model, blank

    def _fields(self, sensed: mjx.Data, data: mjx.Data, forces: Array) -> Fields:
        def field(name: str) -> Array:
            if name == "sensordata":
                return self._read_sensors(sensed)
            if name == "cfrc_ext":
                return forces
            return getattr(data._impl if hasattr(data._impl, name) else data, name)

        return {name: field(name).reshape(shape) for name, shape in self._shapes.items()}

    def _simulation(self, state: Array, fields: Fields, sound: Array) -> Simulation:
        """After a blow-up it starts afresh, as the C engine does."""
        row = jnp.where(sound, as_row(state), self._fresh_row.view(np.uint32))
        fields = {name: jnp.where(sound, field, jnp.nan) for name, field in fields.items()}
        return Simulation(row, fields, {name: 0 * fields[name] for name in self._precise})


def _converted(model: mujoco.MjModel) -> tuple[mjx.Model, mjx.Data]:
    """With NumPy leaves, which belong to no device and no trace."""
    ignored = {
        "delays": model.actuator_delay.any(),
        "plugins": model.nplugin,
        "the noslip solver": model.opt.noslip_iterations,
    }
    for feature in filter(ignored.get, ignored):  # MJX would leave it out, and say nothing
        raise NotImplementedError(f"it uses {feature}")
    model = copy.copy(model)
    model.sensor_type[:] = mujoco.mjtSensor.mjSENS_CLOCK.value  # one that MJX accepts
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR.value
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON  # it alone converges in so few iterations
    model.opt.iterations, model.opt.ls_iterations = _MOST_ITERATIONS, _MOST_SEARCH_STEPS
    how: dict[str, Any] = {"impl": "jax", "device": jax.local_devices(backend="cpu")[0]}
    with jax.ensure_compile_time_eval():
        return jax.device_get((mjx.put_model(model, **how), mjx.make_data(model, **how)))


def _contact_forces(model: mjx.Model, data: mjx.Data) -> Array:
    return mjx.rne_postconstraint(model, data)._impl.cfrc_ext


def _zero_unless(where: Array | None, simulation: Simulation) -> Simulation:
    if where is None:
        return simulation
    return trees.select(where, simulation, trees.zeros_like(simulation))
