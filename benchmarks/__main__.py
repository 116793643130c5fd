import argparse
import os
import platform

import jax

from benchmarks import generative, loading, quality, release, scale, speed, studies

TIMED = {
    "speed": speed.against_peers,
    "grid": speed.against_grid_search,
    "release": release.side_by_side,
    "saving": speed.saving_from_growth,
    "scale": scale.tenfold,
    "loading": loading.against_pandas,
    "imports": speed.import_time,
    "categorical": generative.categorical_epoch,
}
UNTIMED = {
    "tables": quality.tables,
    "images": quality.images,
    "networks": quality.networks,
    "puzzles": quality.puzzles,
    "stops": quality.paper_stops,
    "mlp": quality.mlp_accuracy,
    "features": studies.features,
    "pretraining": studies.pretraining,
    "bfloat16": studies.bfloat16,
    "fill_in": studies.fill_in,
    "density": generative.density,
    "widths": generative.fixed_widths,
    "likelihood": generative.digits,
    "planted": generative.planted_widths,
    "populations": generative.populations,
    "sequences": generative.sequences,
    "holes": generative.filling_in,
}


def main() -> None:
    everything = TIMED | UNTIMED
    listing = "\n".join(f"  {name:<12}{str(run.__doc__).splitlines()[0]}" for name, run in everything.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"Reads MNIST and the OCR letters from $RBM_JAX_DATA_DIR, or downloads them. "
        f"Tables lie there in tables/, as NAME.train.* and NAME.test.*.\n\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", default=list(TIMED), help=f"default: {' '.join(TIMED)}")
    names = parser.parse_args().names
    if unknown := set(names) - set(everything):
        parser.error(f"no benchmark named {', '.join(unknown)}")
    print(f"{jax.devices()[0].device_kind}, {platform.machine()}, {os.cpu_count()} cores, jax {jax.__version__}")
    for name in names:
        print(f"\n## {name}", flush=True)
        everything[name]()


if __name__ == "__main__":
    main()
