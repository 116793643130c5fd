"""The RBM as a density model. Reads density/, sequences/ and tables/ in the data folder."""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import rbm_jax
from benchmarks.common import BATCH, arrays, command, dataset, row, steady_seconds, sweep_parts, training
from rbm_jax.data.load import load
from rbm_jax.data.named import data_folder
from rbm_jax.data.options import DataOptions
from rbm_jax.maths.layout import Needs

DENSITY = ("nltcs", "dna", "nips", "mushrooms", "jester", "ww")
_WIDTH, _EPOCHS = 64, 5
_HIDDEN_SHARE = 0.2


def _file(name: str, side: str) -> str:
    path = f"sequences/ww.{side}.fasta.gz" if name == "ww" else f"density/{name}.{side}.csv.gz"
    return str(data_folder(None) / path)


def _flags(name: str) -> list[str]:
    return [f"--data={_file(name, 'train')}", f"--test_data={_file(name, 'test')}", "--label_column=none"]


def _shown(found: dict[str, Any]) -> list[str]:
    reverse = f"{found['reverse_test_score']:.2f}" if "reverse_test_score" in found else "exact"
    return [f"{found['test_score']:.2f}", reverse, f"{found['references']['independent']:.2f}"]


def density(names: tuple[str, ...] = DENSITY) -> None:
    """`choose` by likelihood on five density benchmarks and the WW family, with default flags."""
    row("data", "units", "test", "reverse", "independent", "largest frequency gap", "seconds")
    for name in names:
        found = command("choose", *_flags(name))
        row(name, found["selected_width"], *_shown(found), found["samples"]["largest_frequency_gap"], found["seconds"])


def fixed_widths(names: tuple[str, ...] = DENSITY) -> None:
    """`train` by likelihood on the same data, at 32 and 128 units."""
    row("data", "units", "test", "reverse", "independent", "decay")
    for name in names:
        for width in (32, 128):
            found = rbm_jax.train(_file(name, "train"), test_data=_file(name, "test"), label_column="none", width=width)
            row(name, width, *_shown(found.record), found.rows[0]["weight_decay"])


def digits() -> None:
    """The exact test log-likelihood of 16 units on binarised MNIST, and annealing on that model."""
    result = rbm_jax.train(**arrays("mnist", with_test=True), width=16, binarize=0.5, score="likelihood")
    assert result.model
    data = result.model.preprocess(dataset().train.at_most(5000).raw())
    found = rbm_jax.likelihood.annealed_log_z(result.model.params, jax.random.key(0), jax.device_put(data))
    exact = result.record["log_z"]["log_z"]
    row("test log-likelihood", result.test_score)
    row("annealed less exact log Z, forwards", float(found.log_z - exact), float(found.error))
    row("in reverse", float(found.reverse_log_z - exact), float(found.reverse_error))


def planted_widths() -> None:
    """`choose` by likelihood, on 12,000 exact samples of planted RBMs."""
    from tests.helpers import planted

    row("planted", "visible", "answer")
    for hidden in (4, 8, 16):
        row(hidden, 100, rbm_jax.choose(planted(hidden, 100, 12_000)).selected_width)


def populations() -> None:
    """The frequencies in 4,000 samples of `choose`'s model of four well-separated populations."""
    rng = np.random.default_rng(0)
    centres, shares = rng.random((4, 200)) < 0.5, np.array([0.55, 0.25, 0.15, 0.05])
    rows = centres[rng.choice(4, 3000, p=shares)] ^ (rng.random((3000, 200)) < 0.05)
    model = rbm_jax.choose(rows).model
    assert model
    samples = model.sample(4000)
    found = np.bincount((samples[:, None] != centres).sum(2).argmin(1), minlength=4) / len(samples)
    row("units", "largest frequency gap", *map(float, shares))
    row(model.width, float(np.abs(samples.mean(0) - rows.mean(0)).max()), *map(float, found))


def sequences() -> None:
    """Tells held-out WW sequences from ones with shuffled columns, and checks 4,000 samples."""
    from sklearn.metrics import roc_auc_score

    model = rbm_jax.train(_file("ww", "train")).model
    assert model
    train, test = (load(DataOptions(data=_file("ww", side)), Needs("auto", True)).train for side in ("train", "test"))
    letters, rng = np.array(list(model._schema.alphabet or "")), np.random.default_rng(0)
    real = letters[test.raw().astype(int)]
    for name, shuffled in (
        ("within each column", rng.permuted(real, axis=0)),
        ("of each row", rng.permuted(real, axis=1)),
    ):
        scores = model.log_prob(["".join(one) for one in np.vstack([real, shuffled])])
        row(f"ROC AUC against letters shuffled {name}", roc_auc_score(np.arange(len(scores)) < len(real), scores))
    gaps = model.preprocess(model.sample(4000)).mean(0) - train.inputs().mean(0)
    row("largest frequency gap", float(np.abs(gaps).max()))


def _imputed(train: Any, hidden: Any, words: list[str], estimator: Any) -> Any:
    """Categories go in as codes, and come back rounded. One-hot columns would only predict each other."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer
    from sklearn.preprocessing import OrdinalEncoder

    coder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan).fit(train[words])
    known, asked = (
        rows.assign(**dict(zip(words, coder.transform(rows[words]).T, strict=True))) for rows in (train, hidden)
    )
    imputer = IterativeImputer(estimator, max_iter=5, min_value=known.min(), max_value=known.max(), random_state=0)
    filled = imputer.set_output(transform="pandas").fit(known[:5000]).transform(asked)
    return filled.assign(
        **dict(zip(words, coder.inverse_transform(filled[words].round().to_numpy(copy=True)).T, strict=True))
    )


def filling_in() -> None:
    """Hides a fifth of the test rows' cells, and fills them by the RBM, by median or mode, and by IterativeImputer."""
    import pandas as pd
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(30, min_samples_leaf=3, random_state=0)
    row("data", "method", "RMSE of numbers, in standard deviations", "accuracy of categories")
    for name, header in ("penguins", 0), ("adult", None):
        read = functools.partial(pd.read_csv, header=header, na_values="?", skipinitialspace=True)
        test, train = (
            read(path).rename(columns=str) for path in sorted((data_folder(None) / "tables").glob(f"{name}.*"))
        )
        hidden = test.mask(np.random.default_rng(0).random(test.shape) < _HIDDEN_SHARE)
        numbers = train.select_dtypes("number").columns
        words, scored = train.columns.difference(numbers), hidden.isna() & test.notna()
        model = rbm_jax.train(train).model
        assert model
        fills = {
            "RBM": model.fill_in(hidden),
            "median or mode": hidden.fillna(train[numbers].median()).fillna(train[words].mode().iloc[0]),
            "IterativeImputer": _imputed(train, hidden, list(words), None),
            "IterativeImputer, forests": _imputed(train, hidden, list(words), forest),
        }
        for method, filled in fills.items():
            errors = ((filled[numbers] - test[numbers]) / train[numbers].std()).to_numpy(float)[scored[numbers]]
            right = (filled[words].astype(str) == test[words].astype(str)).to_numpy()[scored[words]]
            row(name, method, float(np.sqrt(np.mean(errors**2))), float(right.mean()))


def _rbms_epochs(codes: np.ndarray) -> Callable[[], None]:
    """Returns the updates of `rbms.training.pcd.train`, without its logging to disk."""
    import torch
    from rbms.dataset.dataset_class import RBMDataset
    from rbms.potts_bernoulli.classes import PBRBM
    from rbms.potts_bernoulli.utils import ensure_zero_sum_gauge
    from rbms.training.pcd import fit_batch_pcd

    ones = np.ones(len(codes))
    data = RBMDataset(codes, ones, ones, ones, "ww", False, "cpu")
    params = PBRBM.init_parameters(_WIDTH, data, "cpu", torch.float32)
    optimizer = torch.optim.SGD(params.parameters(), lr=0.01, maximize=True)
    for array in params.parameters():
        array.grad = torch.zeros_like(array)

    @torch.no_grad()
    def run() -> None:
        chains = params.init_chains(BATCH)
        for _ in range(_EPOCHS):
            for rows in torch.randperm(len(codes)).split(BATCH):
                optimizer.zero_grad(set_to_none=False)
                chains, _ = fit_batch_pcd((data.data[rows], data.weights[rows]), chains, params, 1, 1.0)
                optimizer.step()
                ensure_zero_sum_gauge(params)

    return run


def categorical_epoch() -> None:
    """An epoch of centred PCD-1 on WW beside `rbms`, which you install yourself: 64 units, batches of 100."""
    data = load(DataOptions(data=_file("ww", "train")), Needs("auto", True))
    trainer, _, split = sweep_parts(data, epochs=_EPOCHS)
    cases = {"rbm_jax": training(trainer, split, [_WIDTH])}
    if importlib.util.find_spec("rbms"):
        cases["rbms"] = _rbms_epochs(data.train.raw().astype(np.float32))
    for run in cases.values():
        run()
    times = steady_seconds(cases)
    row("trainer", "seconds an epoch", "times as long")
    for name, seconds in times.items():
        row(name, seconds / _EPOCHS, seconds / times["rbm_jax"])
