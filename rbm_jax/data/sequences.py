"""Reads and writes aligned sequences."""

import collections
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rbm_jax.data import files, limits
from rbm_jax.data.source import Part, Source, quoted
from rbm_jax.errors import Error

SUFFIXES = (".fasta", ".fa", ".faa", ".fna", ".fas", ".afa", ".a2m", ".a3m")
PROTEIN, DNA, RNA = "-ACDEFGHIKLMNPQRSTVWY", "-ACGT", "-ACGU"
_UNKNOWN = {PROTEIN: "XBZJUO?*", DNA: "NRYSWKMBDHVX?", RNA: "NRYSWKMBDHVX?"}
_HOLE, _FOREIGN = -1, -2


def read_fasta(path: Path, encoding: str | None, alphabet: str | None = None, sites: int | None = None) -> Source:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    text = files.read_text(path, encoding)[0].decode()
    lines = (line.lstrip() for line in io.StringIO(text, newline=None) if line.strip() and line[0] != ";")
    records = list(SimpleFastaParser(lines))
    if not records:
        raise Error(f"{path} holds no FASTA record. Each starts with a line such as >name.")
    names, sequences = zip(*records, strict=True)
    part = alignment(str(path), sequences, [name.lstrip(">").strip() for name in names], alphabet, sites)
    kind = {PROTEIN: "protein", DNA: "DNA", RNA: "RNA"}[part.alphabet or PROTEIN]
    return Source(part, notes=(f"Read {len(names):,} aligned {kind} sequences of {part.values.shape[1]:,} sites.",))


def alignment(
    origin: str, sequences: Sequence[str], names: Sequence[str], alphabet: str | None = None, sites: int | None = None
) -> Part:
    """`alphabet` and `sites` are those of a model, for new rows."""
    aligned = _aligned(sequences, sites)
    usual = sites or collections.Counter(map(len, aligned)).most_common(1)[0][0]
    for number, (name, sequence) in enumerate(zip(names, aligned, strict=True), 1):
        if len(sequence) != usual or not usual:
            raise Error(
                f"{origin}: record {number}, {quoted([name])}, has {len(sequence)} sites where "
                f"{'the model has' if sites else 'most have'} {usual}. Align the sequences first."
            )
    limits.check_table(len(aligned), usual, origin)
    letters = np.frombuffer("".join(aligned).encode("ascii", "backslashreplace")[: len(aligned) * usual], np.uint8)
    alphabet = alphabet or _alphabet(np.bincount(letters, minlength=128))
    positions = np.full(128, _FOREIGN, np.int8)
    positions[list(_UNKNOWN[alphabet].encode())] = _HOLE
    positions[list(alphabet.encode())] = range(len(alphabet))
    if alphabet != PROTEIN:
        positions[list(b"TU")] = len(alphabet) - 1
    codes = positions[letters].reshape(len(aligned), usual)
    if (codes == _FOREIGN).any():
        row, site = divmod(int(np.argmax(codes == _FOREIGN)), usual)
        raise Error(
            f"{origin}: record {row + 1}, {quoted([names[row]])}, has {aligned[row][site]!r} at site {site + 1}, "
            f"which is not one of {alphabet}. Correct it, or write X for an unknown residue."
        )
    return Part(
        origin,
        np.where(codes == _HOLE, np.float32(np.nan), codes),
        feature_names=tuple(str(site + 1) for site in range(usual)),
        levels=dict.fromkeys(range(usual), tuple(alphabet)),
        alphabet=alphabet,
        row_names=tuple(names),
    )


def _aligned(sequences: Sequence[str], sites: int | None) -> list[str]:
    """Lower case and full stops mark insertions, unless the sequences line up only with them."""
    written = [re.sub(r"\s|\*$", "", sequence) for sequence in sequences]
    matched = [re.sub("[a-z.]", "", sequence) for sequence in written]

    def fits(candidates: list[str]) -> bool:
        return all(len(candidate) == (sites or len(candidates[0])) for candidate in candidates)

    has_matches = any(sequence.strip("-") for sequence in matched)
    if has_matches and (fits(matched) or not fits(written)):
        return matched
    return [sequence.upper().replace(".", "-") for sequence in written]


def _alphabet(counts: np.ndarray) -> str:
    def total(letters: str) -> int:
        return counts[list(letters.encode())].sum()

    if total("EFILPQ") or total("ACGTUN") < 0.9 * (counts.sum() - total("-")):
        return PROTEIN
    return RNA if total("U") > total("T") else DNA


def as_fasta(sequences: Iterable[str], names: Iterable[str]) -> str:
    return "".join(f">{name}\n{sequence}\n" for name, sequence in zip(names, sequences, strict=True))
