"""What the arenas share. Arrays that are about the players lead with `[2]`, seat 0 first."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, ClassVar, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from coterie.core import trees
from coterie.core.env import NOBODY, Role, Step, Verdict, View
from coterie.core.options import Count
from coterie.core.spaces import Box
from coterie.envs.arenas.scene import HUMANOID, PARTS, Scene
from coterie.envs.backends.choice import Simulated
from coterie.envs.camera import Camera
from coterie.envs.physics import Physics, Simulation

PRIZE = 1000.0
GOING_ON = -1  # in place of an ending

_SUBSTEPS = 5
_INNER_FIELDS = ("cinert", "cvel", "qfrc_actuator")


class Bout(eqx.Module):
    simulation: Simulation
    radius: Array | None  # of the ring
    stage: Array  # how widely later bouts start, from 0 to 1
    steps: Array
    touched: Array  # the wrestlers each other, or the keeper the ball, at the end of any step
    verdict: Verdict


class Start(eqx.Module):
    qpos: Array
    qvel: Array
    radius: Array | None = None


class Ruling(eqx.Module):
    """A way for a bout to end."""

    applies: Array
    sparse: Any  # the pair of rewards
    winner: Any = NOBODY


class Arena(Simulated):
    """Reward is a dense term D on every step plus a sparse term S at the end.

    A step's extras hold the two apart. Time up is a true ending, with rewards of its own.
    """

    time_limit: Count = 500
    """Steps after which time is up."""
    physics: Literal["reference", "fast", "coarse"] = "fast"
    """`reference` is the paper's five Runge-Kutta substeps, `fast` five of Euler's, and `coarse`
    fewer and longer ones."""

    step_seconds = 1.5e-4
    scene: ClassVar[Scene]
    seats: ClassVar[tuple[str, ...]]  # role names; a single one if the seats are alike
    observed: ClassVar[int]  # the length of an observation
    more_fields: ClassVar[tuple[str, ...]]

    @abstractmethod
    def rulings(self, bout: Bout) -> list[Ruling]:
        """One for each of `endings`. The first that applies ends the bout."""

    @abstractmethod
    def dense(self, before: Bout, after: Bout, actions: Array) -> Array: ...

    def sights(self, bout: Bout) -> list[Array]:
        """The parts of both observations."""
        q = self.poses(bout)
        return [q, *self.senses(bout), q[::-1]]

    def arranged(self, start: Start, stage: Array, key: Array) -> Start:
        """The arena's own changes to a start."""
        return start

    def observation_space(self, seat: int) -> Box:
        return Box(shape=(self.observed,))

    @property
    def roles(self) -> dict[str, Role]:
        body = self.scene.body
        action = Box(-body.strongest, body.strongest, (body.motors,))
        return {
            name: Role(self.observation_space(seat), action, 2 // len(self.seats))
            for seat, name in enumerate(self.seats)
        }

    @cached_property
    def engine(self) -> Physics:
        scene = self.scene
        substeps = scene.coarse_substeps if self.physics == "coarse" else _SUBSTEPS
        model = scene.model(
            substeps, runge_kutta=self.physics == "reference", for_mjx=self.backend == "mjx"
        )
        fields = ["qpos", "qvel", "cfrc_ext", *self.more_fields]
        fields += _INNER_FIELDS if scene.body is HUMANOID else ()
        return self.physics_class(model, substeps, fields, (), "ring" if scene.ring else None)

    def reset(self, key: Array) -> Bout:
        return self.opened(self.start(jnp.ones(()), key))

    def restart(self, state: Bout, ended: Array, key: Array) -> Bout:
        fresh = self.opened(self.start(state.stage, key), where=ended)
        return self.staged(trees.select(ended, fresh, state), state.stage)

    def staged(self, state: Bout, stage: Array) -> Bout:
        return trees.replace(state, stage=stage)

    def start(self, stage: Array, key: Array) -> Start:
        model, (pose_key, speed_key, own_key) = self.engine.model, jax.random.split(key, 3)
        qpos = model.qpos0 + 0.1 * jax.random.uniform(pose_key, (model.nq,), minval=-1.0)
        for first in model.jnt_qposadr[model.jnt_type == 0] + 3:  # the free joints' quaternions
            turn = qpos[first : first + 4]
            qpos = qpos.at[first : first + 4].set(turn / jnp.linalg.norm(turn))
        start = Start(qpos, 0.1 * jax.random.normal(speed_key, (model.nv,)))
        return self.arranged(start, stage, own_key)

    def opened(self, start: Start, where: Array | None = None) -> Bout:
        simulation = self.engine.place(start.qpos, start.qvel, size=start.radius, where=where)
        undecided = Verdict(jnp.int32(NOBODY), jnp.int32(GOING_ON))
        return Bout(simulation, start.radius, jnp.ones(()), jnp.int32(0), jnp.bool(0), undecided)

    def observe(self, state: Bout) -> dict[str, View]:
        both = jnp.hstack([part.reshape(2, -1) for part in self.sights(state)])
        return self._by_role(View(both, jnp.ones(2, bool)))

    def transition(self, state: Bout, actions: dict[str, Array], draws: Any) -> tuple[Bout, Step]:
        both = jnp.concatenate([role.action.clip(actions[n]) for n, role in self.roles.items()])
        # Evaluation steps a whole batch until its last bout ends, so finished ones are skipped.
        simulation = self.engine.advance(
            state.simulation, both.ravel(), size=state.radius, where=going_on(state)
        )
        after = trees.replace(state, simulation=simulation, steps=state.steps + 1)
        if "sensordata" in simulation.fields:
            touching = simulation.fields["sensordata"][0] < 0
            after = trees.replace(after, touched=state.touched | touching)
        verdict, sparse = self._judged(after)
        after = trees.replace(after, verdict=verdict)
        dense = self.dense(state, after, both)
        return after, Step(
            reward=self._by_role(dense + sparse),
            terminated=self._by_role(jnp.full(2, ~going_on(after))),
            extras={"dense": dense, "sparse": sparse},
        )

    def verdict(self, state: Bout) -> Verdict:
        return state.verdict

    def poses(self, bout: Bout) -> Array:
        return self.own(bout, "qpos", self.scene.body.positions)

    def own(self, bout: Bout, field: str, rows: int = PARTS) -> Array:
        """Each player's rows of a MuJoCo field. They come last, after the world's and a ball's."""
        values = bout.simulation.fields[field][-2 * rows :]
        return values.reshape(2, rows, *values.shape[1:])

    def senses(self, bout: Bout) -> list[Array]:
        """What each player feels of its own body, its pose apart."""
        freedoms, inner = self.scene.body.positions - 1, []
        if self.scene.body is HUMANOID:
            inner = [self.own(bout, "cinert"), self.own(bout, "cvel")]
            inner.append(self.own(bout, "qfrc_actuator", freedoms))
        forces = jnp.clip(self.own(bout, "cfrc_ext"), -1.0, 1.0)
        return [self.own(bout, "qvel", freedoms), *inner, forces]

    def centres(self, bout: Bout) -> Array:
        """The x of each player's centre of mass."""
        return self.own(bout, "subtree_com")[:, 0, 0]

    def speeds(self, before: Bout, after: Bout) -> Array:
        return (self.centres(after) - self.centres(before)) / self.seconds_per_step

    def costs(self, bout: Bout, actions: Array) -> Array:
        """Of effort and of impacts."""
        impact = 5e-7 * jnp.sum(self.own(bout, "cfrc_ext") ** 2, (1, 2))
        return 0.1 * jnp.sum(actions**2, 1) + jnp.minimum(impact, 10.0)

    def time_up(self, bout: Bout) -> Array:
        return bout.steps >= self.time_limit

    @property
    def seconds_per_step(self) -> float:
        return self.scene.step_seconds

    def render(self, state: Bout) -> np.ndarray:
        camera = self.camera
        self.engine.restore(state.simulation, camera.data)
        places = np.asarray(self.poses(state))[:, :2]
        camera.view.lookat = (*places.mean(0), 0.6)
        camera.view.distance = max(7.0, 3.0 + 0.9 * float(np.linalg.norm(places[0] - places[1])))
        if state.radius is not None:
            camera.model.geom("ring").size[0] = state.radius
            camera.view.lookat, camera.view.distance = (0, -0.4, 0.3), 2.1 * state.radius + 1
        return camera.picture()

    @cached_property
    def camera(self) -> Camera:
        return Camera(self.engine.model, body=None, distance=8.0, elevation=-32.0)

    def _judged(self, bout: Bout) -> tuple[Verdict, Array]:
        winner, ending, sparse = jnp.int32(NOBODY), jnp.int32(GOING_ON), jnp.zeros(2)
        sound = jnp.isfinite(self.poses(bout)).all()  # the engine's step ends a blown-up bout
        for index, ruling in reversed(list(enumerate(self.rulings(bout)))):
            theirs = (jnp.int32(ruling.winner), jnp.int32(index), jnp.array(ruling.sparse, float))
            winner, ending, sparse = trees.select(
                ruling.applies & sound, theirs, (winner, ending, sparse)
            )
        return Verdict(winner, ending), sparse

    def _by_role(self, both: trees.Tree) -> dict[str, trees.Tree]:
        if len(self.seats) == 1:
            return {self.seats[0]: both}
        return {name: trees.take(both, np.s_[i : i + 1]) for i, name in enumerate(self.seats)}


def going_on(bout: Bout) -> Array:
    return jnp.asarray(bout.verdict.ending == GOING_ON)


def upright(holds: Array) -> Array:
    return jnp.where(holds, 5.0, -5.0)


def between(draw: Array, low: Any, high: Any) -> Array:
    """A draw from [0, 1), stretched."""
    return low + draw * (high - low)
