"""The `export` verb: one policy as an ONNX file, from raw observations to actions."""

import importlib.metadata
import importlib.util
import json
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array
from pydantic import model_validator

from coterie.api import RunReference, load
from coterie.core import trees
from coterie.core.devices import seed_key
from coterie.core.errors import UserError
from coterie.core.files import atomically
from coterie.core.options import Index, Options, Seed, parse
from coterie.core.spaces import Box
from coterie.nets.allocation.policy import DispatchPolicy
from coterie.nets.distributions import Categorical
from coterie.nets.policy import NetworkPolicy
from coterie.runs.reuse import reopened
from coterie.runs.saved import Run
from coterie.runs.sources import read_overrides


class ExportOptions(Options):
    member: Index | None = None
    """Whose policy to write. By default, the first's."""
    seed: Seed | None = None
    """Which of the run's seeds. By default, the first."""
    elite: Index | None = None
    """In a `diverse` run, a cell of the archive, whose holder is written."""
    mask: bool | None = None
    """Whether discrete actions take a mask. By default yes, unless the environment has none."""

    @model_validator(mode="after")
    def _names_one_policy(self) -> Self:
        if self.member is not None and self.elite is not None:
            raise ValueError("member and elite each name a policy. Drop one")
        return self


def export(
    run: RunReference, *overrides: str, out: str | Path | None = None, **settings: Any
) -> dict[str, Any]:
    """Write a greedy policy as ONNX, by default to `policy.onnx` in the run's folder.

    The settings are `member`, `seed`, `elite` and `mask`. Returns the file's inputs and outputs.
    """
    run, options = load(run), parse(ExportOptions, {**read_overrides(overrides), **settings})
    path = Path(out or run.output_folder / "policy.onnx").expanduser()
    if path.suffix.lower() != ".onnx":
        raise UserError(f"--out {path}: an exported policy's name must end in .onnx.")
    if path.is_dir():
        raise UserError(f"--out {path} is a folder. Name a file.")
    policy = run.policy(options.member or 0, seed=options.seed, elite=options.elite).policy
    _check_exportable(policy)
    with jax.enable_x64(False):
        model = as_onnx(policy, masked=_takes_mask(run, options))
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    inputs, outputs = map(_signature, (model.graph.input, model.graph.output))
    return {"file": str(path), "inputs": inputs, "outputs": outputs}


def as_onnx(policy: NetworkPolicy, *, masked: bool) -> Any:
    from coterie.core.onnx_graph import to_onnx

    one_hot = trees.replace(policy.encoder, by_index=False)  # the same result, as a product
    policy = trees.replace(policy, encoder=one_hot)
    space, choices = policy.encoder.space, policy.action_space
    parts = trees.named_leaves({"observation": space.template()})

    def act(given: dict[str, Array]) -> dict[str, Array]:
        leaves = [given[name] for name in parts]
        observation = jax.tree.unflatten(jax.tree.structure(space.template()), leaves)
        return _outputs(policy, observation, given.get("mask"), given.get("memory"))

    mask = jax.ShapeDtypeStruct((choices.width,), bool) if masked else None
    more = trees.named_leaves({"mask": mask, "memory": policy.blank_memory()})
    model = to_onnx(act, parts | more)
    model.producer_name, model.producer_version = "coterie", importlib.metadata.version("coterie")
    for name, described in (("observation_space", space), ("action_space", choices)):
        model.metadata_props.add(key=name, value=json.dumps(described.to_json()))
    return model


def _outputs(
    policy: NetworkPolicy, observation: Any, mask: Array | None, memory: Array | None
) -> dict[str, Array]:
    memory, features = policy.actor.network.recall(memory, policy.encoder(observation))
    distribution = policy.actor.decide(features, mask)
    action = policy.encoder.space.world_action(observation, distribution.mode())
    outputs = {"action": policy.action_space.clip(jnp.asarray(action))}
    if isinstance(distribution, Categorical):  # a mixed strategy is lost in its likeliest action
        outputs["probabilities"] = distribution.chances()
    return outputs if memory is None else outputs | {"next_memory": memory}


def _takes_mask(run: Run, options: ExportOptions) -> bool:
    team = run.member(options.member or 0)
    if isinstance(team.role.action, Box):
        if options.mask:
            raise UserError("mask=true: this policy's actions are continuous. Drop it.")
        return False
    if options.mask is not None:
        return options.mask
    try:
        env, _ = reopened(run, Options, {}, {})
    except UserError:  # the environment is not here, and it is safer to ask for a mask
        return True
    views = jax.eval_shape(lambda: env.observe(env.reset(seed_key(0))))
    return views[team.role_name].mask is not None


def _check_exportable(policy: Any) -> None:
    if isinstance(policy, DispatchPolicy):
        raise _refusal("allocate's attention network", "coterie solve --policy RUN")
    if not isinstance(policy, NetworkPolicy):
        raise _refusal(f"a {type(policy).__name__}")
    if policy.actor.network.stem is not None:
        raise _refusal("a convolutional network")
    if not importlib.util.find_spec("onnx"):
        raise UserError("Exporting needs the package onnx. Run: pip install onnx")


def _refusal(network: str, instead: str = "coterie.load(RUN).policy()") -> UserError:
    return UserError(
        f"This policy is {network}, and only MLPs and LSTMs can be exported. Use {instead}."
    )


def _signature(values: Any) -> dict[str, dict[str, Any]]:
    from onnx.helper import tensor_dtype_to_np_dtype

    return {
        value.name: {
            "dtype": tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type).name,
            "shape": ["batch", *(axis.dim_value for axis in value.type.tensor_type.shape.dim[1:])],
        }
        for value in values
    }
