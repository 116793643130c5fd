"""The settings that say which data to read, and how."""

import dataclasses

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
        "digits, mnist, fashion_mnist, ocr_letters, tfds:NAME, or a path: CSV, TSV, NPZ, NPY, "
        "a letter.data file or a folder of the four IDX files.",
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

    def __post_init__(self) -> None:
        # Library users naturally pass paths and numbers where a flag holds text.
        for name in ("data", "data_dir", "test_data", "label_column", "fold"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, str(getattr(self, name)))
        dropped = [self.drop_columns] if isinstance(self.drop_columns, str) else self.drop_columns
        object.__setattr__(self, "drop_columns", tuple(map(str, dropped)))
        check_settings(self)

    def refuse(self, *names: str, because: str) -> None:
        """Raises an error if one of these settings was moved off its default."""
        for field in dataclasses.fields(self):
            if field.name in names and getattr(self, field.name) != field.default:
                raise SettingError(field.name, f"does not apply: {because}. Leave it out.")
