"""Allocation instances for tests."""

import numpy as np
from hypothesis import strategies as st


def two_robots(**changes):
    """By hand: both going to `near` and then `far` start them at 6 and 15, and are home at 27."""
    both = {"a": 1, "b": 1}
    return {
        "skills": ["a", "b"],
        "species": [
            {"name": "A", "count": 1, "depot": [0, 0], "skills": {"a": 1}, "speed": 1},
            {"name": "B", "count": 1, "depot": [4, 0], "skills": {"b": 1}, "speed": 0.5},
        ],
        "tasks": [
            {"name": "far", "location": [0, 3], "duration": 2, "requires": dict(both)},
            {"name": "near", "location": [4, 3], "duration": 1, "requires": dict(both)},
        ],
    } | changes


def random_document(seed, tasks=8, species=3, skills=3, extended=False, amounts=(0.1, 1 / 3, 1, 2)):
    """With fractions, zero durations, shared places, and a species of no robots."""
    draw, names = np.random.default_rng(seed), [f"k{i}" for i in range(skills)]
    abilities = draw.choice([0, 0, *amounts], (species, skills))
    abilities[0] = np.maximum(abilities[0], amounts[0])
    counts = np.r_[draw.integers(1, 4, species - 1), draw.integers(0, 2)]
    needs = np.minimum(draw.choice([0, 0.3, *amounts], (tasks, skills)), counts @ abilities)
    needs[:, 0] = np.maximum(needs[:, 0], amounts[0])
    document = {
        "skills": names,
        "species": [
            {
                "name": f"s{i}",
                "count": int(counts[i]),
                "depot": draw.integers(0, 4, 2).tolist(),
                "speed": draw.choice([0.5, 1, 3]),
                "skills": dict(zip(names, abilities[i], strict=True)),
            }
            for i in range(species)
        ],
        "tasks": [
            {
                "name": f"t{i}",
                "location": draw.integers(0, 4, 2).tolist(),
                "duration": draw.choice([0, 1, 2.5]),
                "requires": dict(zip(names, needs[i], strict=True)),
            }
            for i in range(tasks)
        ],
    }
    if extended:
        for i, task in enumerate(document["tasks"]):
            task["after"] = [f"t{j}" for j in range(i + 1, tasks) if draw.random() < 0.15]
            task["release"] = draw.choice([0, 0, 6])
        table = np.triu(draw.integers(0, 9, (tasks + species,) * 2), 1)  # far from a metric
        places = [entry["name"] for entry in document["species"] + document["tasks"]]
        document["distances"] = {"places": places, "table": (table + table.T).tolist()}
    return document


documents = st.builds(
    random_document,
    st.integers(0, 9999),
    st.integers(1, 12),
    st.integers(2, 4),
    st.integers(1, 7),
    st.booleans(),
)
