import ast
import subprocess
import sys

from helpers import ROOT

# A layer may import only from those before it.
LAYERS = [
    *(
        "version",
        "errors",
        "settings",
        "atomic",
        "packing",
        "maths",
        "training",
        "models",
        "search",
        "data",
        "storage",
        "report",
    ),
    *("trained", "result", "jobs", "running", "api", "estimators", "commands", "__main__", "__init__"),
]
UNKNOWN_TO = {"search": {"models"}} | {name: {"training", "models", "search"} for name in ("data", "storage", "report")}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            for alias in node.names:
                package, *inside = f"{getattr(node, 'module', alias.name)}.{alias.name}".split(".")
                if package == "rbm_jax":
                    yield inside[0]


def test_layers_import_in_one_direction():
    for path in (ROOT / "rbm_jax").rglob("*.py"):
        layer = path.relative_to(ROOT / "rbm_jax").parts[0].removesuffix(".py")
        allowed = set(LAYERS[: LAYERS.index(layer) + 1]) - UNKNOWN_TO.get(layer, set())
        assert set(imported_layers(path)) <= allowed, path


def test_importing_has_no_side_effects(tmp_path):
    program = """
import logging, os, signal, sys
import absl.flags, flax, jax, optax
from jax._src import xla_bridge

def state():
    handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), list(logging.root.handlers)
    return dict(jax.config.values), set(absl.flags.FLAGS), dict(os.environ), handlers, os.listdir()

before = state()
import rbm_jax
assert state() == before
assert not xla_bridge.backends_are_initialized()
print({"matplotlib", "sklearn", "tensorflow_datasets", "pandas", "orbax", "pooch"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
