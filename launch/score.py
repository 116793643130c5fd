"""The same as `rbm-jax score`."""

from rbm_jax.commands.main import main

if __name__ == "__main__":
    main("score")
