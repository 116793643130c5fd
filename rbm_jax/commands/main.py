"""The entry point: finds the command, and turns a user's mistake into a short message."""

import difflib
import gc
import os
import sys
from collections.abc import Sequence
from types import ModuleType

import jax

from rbm_jax.commands import backend, describe, flags, run, use
from rbm_jax.errors import Error
from rbm_jax.running.keeper import Stopped
from rbm_jax.settings import SettingError
from rbm_jax.version import __version__

# Each command's module, its job, and the flags of an example.
_COMMANDS: dict[str, tuple[ModuleType, str, str]] = {
    "choose": (run, "Find how many hidden units the data needs, and train that model.", "--data=mnist"),
    "sweep": (run, "Train many widths and seeds from scratch at once.", "--widths=8,16,32 --num_seeds=3"),
    "grow": (run, "Add one unit at a time: the paper's Algorithm 1.", "--recipe=paper --check_every=10"),
    "train": (run, "Train one model of a given width.", "--model=mlp --width=32 --workdir=out"),
    "describe": (describe, "Show how the data was read, and the literature's estimates.", "--data=table.csv"),
    "encode": (
        use,
        "Write a model's features for new rows.",
        "--workdir=out --data=new.csv --output=codes.npy",
    ),
    "predict": (
        use,
        "Write labels or values for new rows.",
        "--workdir=out --data=new.csv --output=labels.csv",
    ),
    "score": (
        use,
        "Write each row's log-probability under an RBM.",
        "--workdir=out --data=new.csv --output=scores.csv",
    ),
    "sample": (
        use,
        "Draw from an RBM, or fill in the empty cells of --data.",
        "--workdir=out --output=drawn.csv",
    ),
}
_HELP = {"-h", "-help", "--help", "--helpfull", "--helpshort"}


def _overview() -> str:
    lines = [f"  {name:<10}{job}" for name, (_, job, _) in _COMMANDS.items()]
    head = "How many hidden units does my data need?\n\nUsage: rbm-jax COMMAND [--flag=value ...]\n"
    return "\n".join([head, *lines, "\n`rbm-jax COMMAND --help` shows a command's flags."])


def _dispatch(arguments: Sequence[str]) -> None:
    command, *rest = arguments or ["--help"]
    if command in _HELP | {"help", "--version"}:
        print(__version__ if command == "--version" else _overview())
        return
    if command not in _COMMANDS:
        close = difflib.get_close_matches(command, _COMMANDS, 1)
        cure = f"Did you mean {close[0]}?" if close else f"Start with one of {', '.join(_COMMANDS)}."
        raise Error(f"There is no command {command!r}. {cure}")
    module, job, example = _COMMANDS[command]
    groups = module.flag_groups(command)
    if _HELP & set(rest):
        print(f"{job}\n\nExample: rbm-jax {command} {example}\n--flagfile=FILE reads flags from a file, one a line.")
        print(flags.describe(groups, run.flag_defaults(command) if module is run else {}))
        return
    given = flags.parse(command, groups, rest)
    with backend.compilation_cache():
        module.run(command, given)


def execute(arguments: Sequence[str]) -> int:
    """Runs a command, and returns its exit status."""
    try:
        _dispatch(arguments)
        return 0
    except SettingError as error:
        message, status = f"Error: --{error}", 2
    except BrokenPipeError:
        return 1
    except (Error, OSError) as error:
        message, status = f"Error: {error}", 2
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        wanted = str(error).partition("\n")[0].rstrip(".") or "An allocation failed"
        message, status = f"Error: Out of memory. {wanted}. Use fewer rows, columns or units, or set --memory_gb.", 2
    except Stopped as stop:
        message, status = str(stop), 128 + stop.number
    except KeyboardInterrupt:
        message, status = "Stopped. Run the same command again to resume.", 130
    print(message, file=sys.stderr)
    return status


def main(command: str | None = None) -> None:
    """Runs `command`, or the one that the command line names, and exits."""
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # The imports leave many lasting objects, which each full collection would walk again, as would the exit.
    gc.freeze()
    gc.set_threshold(50_000)
    status = execute([command, *sys.argv[1:]] if command else sys.argv[1:])
    gc.freeze()
    if status > 128:
        # All is saved, so do not wait for work that is still running on a device.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
