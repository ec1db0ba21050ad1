"""The words in names, labels and codes, and which of them mean the same."""

import re
import unicodedata
from functools import lru_cache

# What a field's abbreviations and translations stand for. Plain shortenings, such as `wgt`, need no entry.
SYNONYMS = {
    "sex": "gender sexe sexo sesso geschlecht",
    "age": "alter edad",
    "height": "ht stature taille altura",
    "weight": "wt bw poids peso gewicht",
    "bmi": "imc",
    "birth": "born naissance",
    "date birth": "dob birthdate birthday",
    "education": "school schooling",
    "smoke": "smoker smoking smoked tobacco",
    "diagnosis": "dx",
    "pregnant": "pregnancy",
    "systolic blood pressure": "sbp sysbp",
    "diastolic blood pressure": "dbp diabp",
    "blood pressure": "bp",
    "heart rate": "hr pulse",
    "hemoglobin": "hb hgb haemoglobin",
    "diabetes": "diabetic",
    "hypertension": "htn",
    "triglycerides": "tg",
    "ethnicity": "ethnic",
}
MEANING = {word: tuple(meaning.split()) for meaning, words in SYNONYMS.items() for word in words.split()}
MEANING |= {re.sub("(?<=.)[aeiou]", "", word): MEANING[word] for word in ("gender", "smoker", "smoking")}
# Words that any variable's name could hold.
VAGUE = re.compile(r"\d+|total|tot|score?|value|result|level|status|cat|category|code|num|group|current")
FILLER = re.compile(
    "a|an|and|are|at|by|de|du|for|has|have|in|is|la|le|of|on|or|s|the|to|was|whether|with|your?"
    "|participant|patient|subject|respondent|pt"
)
# The starts and ends that short upper-case names run together with their main word.
RUN_TOGETHER = re.compile(r"^pt(?=.{3})(?!sd|ca)|^(dx)(?=.{3})|(?<=..)(total|tot|score|scor)$")
UNIT_SPELLINGS = {
    "cm": "cm",
    "mm": "mm",
    "m": "m",
    "in": "in inch inches",
    "kg": "kg kgs",
    "g": "g",
    "lb": "lb lbs pounds",
    "years": "yr yrs years",
    "months": "months",
    "weeks": "wks weeks",
    "days": "days",
    "mmHg": "mmhg",
    "mg/dL": "mgdl mg_dl",
    "g/dL": "gdl g_dl",
    "g/L": "g_l",
    "mmol/L": "mmol mmoll mmol_l",
    "umol/L": "umol umoll umol_l",
}
UNITS = {spelling: unit for unit, spellings in UNIT_SPELLINGS.items() for spelling in spellings.split()}
UNIT_SUFFIX = re.compile(rf"(.{{2,}}?)[_. ]+({'|'.join(UNITS)})", re.IGNORECASE)
BRACKETED = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")

ANSWERS = {
    "yes": "yes y true oui ja si checked",
    "no": "no n false non nein unchecked",
    "male": "male m man men homme mannlich masculino",
    "female": "female f woman women femme weiblich femenino",
}
ANSWER = {word: answer for answer, words in ANSWERS.items() for word in words.split()}
HISTORIES = ("never", "former", "current")
SIGNS = re.compile(r"[<>+=≤≥]|^-|-$")
NO_ANSWER = re.compile(
    r"\b(missing|unknown|refused?|declined|skip(ped)?|nsp|dk|(don.?t|do not) (know|want)|prefer not|no answer"
    r"|not (applicable|asked|assessed|available|collected|done|known|measured|recorded|reported|stated))\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=1 << 16)
def pieces(text: str) -> tuple[str, ...]:
    """`visitDate_2` is visit, date and 2."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|I[dD]\b)", " ", plain)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.casefold()))


@lru_cache(maxsize=1 << 16)
def words(text: str) -> tuple[str, ...]:
    """The words that tell one variable from another."""
    found = pieces(text)
    # A lone letter at the end is a form, as in Trails A.
    kept = [
        w for k, w in enumerate(found) if not FILLER.fullmatch(w) or (w == "a" and k == len(found) - 1)
    ] or found
    kept = [part for word in kept for part in RUN_TOGETHER.split(word) if part]
    return tuple(dict.fromkeys(part for word in kept for part in MEANING.get(word, (word,))))


def split_unit(text: str) -> tuple[str, str | None]:
    """`weight_lbs` is weight and lb; `Glucose (mmol/L)` is Glucose and mmol/L."""
    if bracketed := BRACKETED.fullmatch(text):
        inside = bracketed[2].strip()
        if inside.lower() in UNITS or re.fullmatch(r"%|[^\s/]+/[^\s/]+", inside):
            return bracketed[1], UNITS.get(inside.lower(), inside)
    suffix = UNIT_SUFFIX.fullmatch(text)
    return (suffix[1], UNITS[suffix[2].lower()]) if suffix else (text, None)


def same_answer(text: str, levels: list[str]) -> str | None:
    """The one level that means what a code or its label says. A near spelling does not: hypotension."""
    said = pieces(text)
    candidates = {level: pieces(level) for level in levels if SIGNS.findall(level) == SIGNS.findall(text)}
    for reading in (tuple, _gist) if said else ():
        if found := [level for level, parts in candidates.items() if reading(parts) == reading(said)]:
            return found[0] if len(found) == 1 else None
    return None


def _gist(parts: tuple[str, ...]) -> tuple[str, ...]:
    """`F` is female, and `never smoked` is never."""
    if len(parts) == 1:
        return (ANSWER.get(parts[0], parts[0]),)
    return parts[:1] if len(parts) == 2 and parts[0] in HISTORIES else parts
