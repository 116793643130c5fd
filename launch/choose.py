"""The same as `rbm-jax choose`."""

from rbm_jax.commands.main import main

if __name__ == "__main__":
    main("choose")
