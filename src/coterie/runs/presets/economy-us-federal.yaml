# A free market at first, and then the US federal income tax.
preset: economy-free-market
env: {tax_model: us-federal, tax_ramp: 0.1}
