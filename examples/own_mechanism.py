"""A mechanism of your own: how large a rebate keeps households recycling, if they are careless?"""

import sys

import numpy as np

import coterie


class Recycling(coterie.OneShot):
    """A town announces a rebate. Then each household recycles (action 1), or does not."""

    households: int = 2
    rebates: tuple[float, ...] = (0.55, 1.0, 1.5)
    trouble: float = 0.5  # what recycling costs a household
    worth: float = 2.0  # and what it saves the town

    @property
    def form(self) -> coterie.NormalForm:
        choice, *recycles = np.indices((len(self.rebates), *[2] * self.households))
        rebate = np.array(self.rebates)[choice]
        return coterie.NormalForm(
            planner=(self.worth - rebate) * np.mean(recycles, axis=0),
            agents=(rebate - self.trouble) * np.array(recycles),
            agents_see_choice=True,
        )


if __name__ == "__main__":
    town = Recycling()
    run = coterie.train(
        {"preset": "robust-contract", "env": town, "method": {"epsilon": 0.1, "regret": "exact"}},
        *sys.argv[1:],
        out="runs/recycling",
    )
    last = run.metrics[-1]
    rebate = town.rebates[np.argmax(last["eval/planner_choice"])]
    print(f"A rebate of {rebate} saves the town at least {last['eval/worst_case']:.2f}.")
