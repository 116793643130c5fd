"""Reads letter.data, the OCR letters that Rob Kassel collected and Ben Taskar prepared."""

import re
from pathlib import Path

import numpy as np

from rbm_jax.data import files
from rbm_jax.data.source import Part, Source
from rbm_jax.errors import Error

FILE_NAME = "letter.data"
_IMAGE_SHAPE = (16, 8)
_LINE = re.compile(rb"\d+\t([a-z])\t-?\d+\t(\d{1,9})\t\d+\t(\d)((?:\t[01]){128})\s*")


def is_letters(path: Path) -> bool:
    named = path.name.removesuffix(".gz") == FILE_NAME
    return named or _LINE.fullmatch(files.first_bytes(path, 1024).split(b"\n")[0]) is not None


def read_letters(path: Path) -> Source:
    records = []
    for number, line in enumerate(files.read_bytes(path).rstrip().split(b"\n"), 1):
        match = _LINE.fullmatch(line)
        if match is None:
            raise Error(
                f"{path} is damaged: line {number} does not hold an id, a letter, a next id, a word id, "
                "a position, a fold and 128 pixels. Get a new copy."
            )
        records.append(match.groups())
    letters, words, folds, pixels = zip(*records, strict=True)
    values = np.frombuffer(b"".join(pixels)[1::2], np.uint8).reshape(len(records), -1) - np.uint8(ord("0"))
    part = Part(str(path), values, np.array(letters), np.array(words).astype(np.int32), _IMAGE_SHAPE)
    note = "Read OCR letters of 16 by 8 pixels. The letters of a word stay on one side of any split."
    return Source(part, notes=(note,), folds=np.array(folds).astype(np.int32))
