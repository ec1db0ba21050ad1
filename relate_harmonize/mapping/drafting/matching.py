"""How alike the names and labels of variables and columns are, for all pairs at once."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import LCSseq, Prefix
from scipy import sparse

from .words import ANSWER, VAGUE, pieces, words

Words = tuple[str, ...]
MARKS = re.compile(r"[1-9]\d*|0(?!\d)|[%#+]|-$")


@dataclass(frozen=True)
class Naming:
    """What something is called. `context` is its table's name, which can only add to a match."""

    name: str
    label: str = ""
    context: str = ""
    answers: Words = ()

    @property
    def initials(self) -> Words:
        """`Body Mass Index` is also `bmi`."""
        found = words(self.label.partition(",")[0])
        return ("".join(word[0] for word in found),) if 3 <= len(found) <= 5 else ()


def likeness(wanted: Sequence[Naming], offered: Sequence[Naming]) -> tuple[np.ndarray, np.ndarray]:
    """Scores from 0 to 1, wanted by offered, and whether each rests on a label."""
    names = [[words(n.name) for n in side] for side in (wanted, offered)]
    labels = [[words(n.label) for n in side] for side in (wanted, offered)]
    everything = [
        [words(n.name) + words(n.label) + n.initials + words(n.context) for n in side]
        for side in (wanted, offered)
    ]
    vocabulary = [sorted({word for text in side for word in text}) for side in everything]
    alike = _word_likeness(*vocabulary)

    def covered(side: int, texts: list[Words], others: list[Words]) -> np.ndarray:
        """The share of each text that each of the other side's says too, rare words counting most."""
        found = _best_of(alike.T if side else alike, _bags(others, vocabulary[1 - side]))
        shares = (_bags(texts, vocabulary[side], _rarity(everything[side])) @ found).toarray()
        return shares.T if side else shares

    name_found, name_used = covered(0, names[0], everything[1]), covered(1, names[1], everything[0])
    by_name = _balance(covered(0, names[0], names[1]), covered(1, names[1], names[0]))
    by_label = 0.92 * _balance(
        np.maximum(name_found, covered(0, labels[0], everything[1])),
        np.maximum(name_used, covered(1, labels[1], everything[0])),
    )
    scores = np.maximum(0.97 * by_name, by_label)
    # Two columns of Male and Female are alike whatever they are called.
    same_answers = _same(_telling_answers, wanted, offered) == 1
    scores[same_answers] = 0.55 + 0.42 * scores[same_answers]
    # `trial 1` is not `trial 2`, however long the rest of the name, and `neut%` is not `neut#`.
    conflict = _same(lambda n: " ".join(MARKS.findall(n.name)), wanted, offered) == -1
    scores[conflict] *= 0.4
    same_name = (_same(lambda n: "".join(pieces(n.name)) or n.name, wanted, offered) == 1) & ~conflict
    scores[same_name] = 1
    return scores, ((by_label > by_name) | same_answers) & ~same_name


def _telling_answers(naming: Naming) -> str:
    answers = {ANSWER.get(said, said) for answer in naming.answers if (said := " ".join(pieces(answer)))}
    is_telling = len(answers) > 1 and answers != {"yes", "no"} and not any(a[0].isdigit() for a in answers)
    return ";".join(sorted(answers)) if is_telling else ""


def _balance(found: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Both directions count, the better one a little more, since one side often says more."""
    return 0.85 * np.sqrt(found * used) + 0.15 * np.maximum(found, used) * (np.minimum(found, used) > 0)


def _same(key: Callable[[Naming], str], wanted: Sequence[Naming], offered: Sequence[Naming]) -> np.ndarray:
    """1 where the keys agree, -1 where they differ, and 0 where either is empty."""
    ids = {"": 0}
    rows, columns = (np.array([ids.setdefault(key(n), len(ids)) for n in side]) for side in (wanted, offered))
    return np.where(rows[:, None] == columns, np.int8(1), np.int8(-1)) * np.outer(rows > 0, columns > 0)


def _word_likeness(left: list[str], right: list[str]) -> sparse.csr_array:
    """1 for the same word, and less for its start (`chol`), its skeleton (`wgt`) or a part (`ptgender`)."""
    common = process.cdist(left, right, scorer=LCSseq.similarity, dtype=np.int16)
    sizes = [np.array([len(word) for word in side], np.int16) for side in (left, right)]
    shorter = np.minimum.outer(*sizes)
    rows, columns = np.nonzero((common == shorter) | (common >= np.maximum(4, 0.6 * shorter)))
    scores = [_word_score(left[i], right[j], int(common[i, j])) for i, j in zip(rows, columns, strict=True)]
    alike = sparse.csr_array((np.array(scores, np.float32), (rows, columns)), shape=common.shape)
    alike.eliminate_zeros()
    return alike


def _word_score(one: str, other: str, common: int) -> float:
    if one == other:
        return 1.0
    short, long = sorted((one, other), key=len)
    if len(short) < 3 or short.isdecimal():
        return 0.0
    start = Prefix.similarity(short, long)
    if start == len(short):
        return 0.88 if len(short) > 3 else 0.8
    if start and common == len(short) and not set(short[1:]) & set("aeiou"):
        return 0.8 if short[-1] == long[-1] or len(long) < 7 else 0.65
    if len(short) > 3 and short in long:
        return 0.75
    if start >= 5 or (start and 2 * common >= 0.85 * len(short + long)):
        return 0.7
    # A column name that runs a prefix and a cut word together, as `pteducat` does.
    return 0.6 if len(short) > 4 and (short[:5] in long or long[:5] in short) else 0.0


def _rarity(texts: list[Words]) -> dict[str, float]:
    counts = Counter(word for text in texts for word in set(text))
    return {word: count**-0.5 * (0.1 if VAGUE.fullmatch(word) else 1) for word, count in counts.items()}


def _bags(
    texts: list[Words], vocabulary: list[str], weights: dict[str, float] | None = None
) -> sparse.csr_array:
    """Texts by words: 1 for each word, or its share of the text's weight."""
    place = {word: k for k, word in enumerate(vocabulary)}
    rows, columns, values = [], [], []
    for row, text in enumerate(texts):
        total = sum(weights[word] for word in text) if weights else 1
        for word in dict.fromkeys(text):
            rows.append(row)
            columns.append(place[word])
            values.append(weights[word] / total if weights else 1)
    return sparse.csr_array(
        (np.array(values, np.float32), (rows, columns)), shape=(len(texts), len(vocabulary))
    )


def _best_of(alike: sparse.sparray, bags: sparse.csr_array) -> sparse.csr_array:
    """Words by texts: each word's best likeness to any word of the text."""
    best = sparse.csr_array((alike.shape[0], bags.shape[0]), dtype=np.float32)
    for level in np.unique(alike.data):
        best = best.maximum(((alike == level).astype(np.float32) @ bags.T > 0) * level)
    return best
