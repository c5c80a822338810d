"""Keeping the patient's name and birth date out of text that someone typed at the scanner."""

import re
import unicodedata


def without_identity(text: str, name: str, birth_date: str) -> str:
    """``text`` without accents, and with a star for each part of the ``name``, long number, and date."""
    month = r"(?:\d{1,2}|(?:jan|feb|ma[ryi]|apr|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]*)[-./_ ]?"
    dates = [r"\d{6,}", r"\d{1,4}[-./]\d{1,2}[-./]\d{1,4}"]
    if (year := birth_date[:4]).isdigit():
        dates.insert(0, rf"{year}(?:[-./_ ]?\d{{1,2}}){{2}}|\d{{1,2}}[-./_ ]?(?:{month}){year}|{year}")
    spellings = (name, name.translate({0xE4: "ae", 0xF6: "oe", 0xFC: "ue"}))
    words = sorted({word for each in spellings for word in re.findall(r"[^\W_]+", _plain(each))}, key=len, reverse=True)
    # An initial is blanked only where it stands alone, or little would be left.
    parts = [re.escape(word) if len(word) > 3 else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])" for word in words]
    return re.sub("|".join([r"[\x00-\x1f\x7f]", *parts, *dates]), "*", _plain(text), flags=re.I)


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("ß", "ss"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
