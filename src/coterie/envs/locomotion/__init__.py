"""Bodies that run: Gymnasium's five and a user's own, with the rules written in JAX."""
