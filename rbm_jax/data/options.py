"""The settings that say which data to read, and how."""

import dataclasses
from collections.abc import Iterable

from rbm_jax.settings import SettingError, check_settings, setting

TASKS = ("classification", "regression")
DELIMITERS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
NUM_FOLDS = 10
NO_LABELS = "none"


@dataclasses.dataclass(frozen=True)
class DataOptions:
    """Where the data lies and how to understand it."""

    data: str = setting(
        "digits",
        "digits, mnist, fashion_mnist, ocr_letters, tfds:NAME, or a path: CSV, TSV, Excel, Parquet, ARFF, "
        "aligned FASTA, NPZ, NPY, a letter.data file or a folder of the four IDX files.",
    )
    data_dir: str | None = setting(
        None, "Where named data sets lie. Default: $RBM_JAX_DATA_DIR, else the user's cache."
    )
    test_data: str | None = setting(None, "A file of test rows. Without one, they are split off --data.")
    label_column: str | None = setting(
        None, "The label column's name or number (0 is the first, -1 the last), or none for no labels."
    )
    drop_columns: tuple[str, ...] = setting((), "Names or numbers of table columns to leave out.")
    fold: str = setting("0", "The test fold of the OCR letters.", choices=(*map(str, range(NUM_FOLDS)), "all"))
    binarize: float | None = setting(None, "Threshold the scaled input at this value.", at_least=0, below=1)
    task: str = setting("classification", "Whether labels are classes or values.", choices=TASKS)
    test_fraction: float = setting(0.2, "The share of rows held out when the data has no test part.", above=0, below=1)
    header: str = setting("auto", "Whether a table has a row of column names.", choices=("auto", "yes", "no"))
    decimal: str = setting("auto", "A table's decimal mark.", choices=("auto", "point", "comma"))
    delimiter: str = setting("auto", "What separates a table's cells.", choices=("auto", *DELIMITERS))
    sheet: str | None = setting(None, "A workbook's sheet, by name or number. By default the first with data.")
    encoding: str | None = setting(None, "A text file's encoding, if it is not UTF-8, UTF-16 or cp1252.")
    categorical_columns: tuple[str, ...] = setting((), "Names or numbers of columns whose values are codes.")
    missing: tuple[str, ...] = setting((), "More spellings of a missing cell, such as -9999.")
    weight_column: str | None = setting(None, "A column of row weights, which count in training and in scoring.")
    class_weight: str | None = setting(None, "Give every class the same total weight.", choices=("balanced",))
    reweight: float | None = setting(
        None, "Weigh each sequence by one over the number that are at least this identical to it.", above=0
    )

    def __post_init__(self) -> None:
        # Library users naturally pass paths and numbers where a flag holds text.
        for name in ("data", "data_dir", "test_data", "label_column", "fold", "sheet", "weight_column"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        for name in ("drop_columns", "categorical_columns", "missing"):
            items = () if getattr(self, name) is None else getattr(self, name)
            is_list = isinstance(items, Iterable) and not isinstance(items, str)
            object.__setattr__(self, name, tuple(map(str, items if is_list else [items])))
        check_settings(self)
        if not isinstance(self.class_weight, str | None):
            raise SettingError("class_weight", "must be balanced. For other weights, give sample_weight.")
        if self.reweight is not None and self.reweight > 1:
            raise SettingError("reweight", f"must be a share of the sites, at most 1, not {self.reweight}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise SettingError("encoding", f"must name an encoding, such as cp1251, not {self.encoding!r}.") from None

    def refuse(self, *names: str, because: str) -> None:
        """Raises an error if one of these settings was moved off its default."""
        for field in dataclasses.fields(self):
            if field.name in names and getattr(self, field.name) != field.default:
                raise SettingError(field.name, f"does not apply: {because}. Leave it out.")
