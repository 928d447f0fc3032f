# A free market at first, and then the rates that Saez's formula gives.
preset: economy-free-market
env: {tax_model: saez, saez_fixed_elas: 3, tax_ramp: 0.1}
