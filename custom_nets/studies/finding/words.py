"""What the words of a series description or of a file name say about an image."""

import re
import unicodedata


def _words(alternatives: str) -> re.Pattern[str]:
    """Matches between anything but letters: scanners join words with spaces, underscores and digits alike."""
    return re.compile(rf"(?<![a-z])(?:{alternatives})(?![a-z])", re.I)


_OTHER_KINDS = re.compile(
    r"locali[sz]|scout|survey|smartbrain|dwi(?![gn])|(?<!post.)perf|fmri|t2w?[ _]?(\*|star)|calib|field.?map|subtr|"
    r"ciss|fiesta|mask|cb[vf]|(?<![a-z])([de]?(diff|dti|adc|trace|bold|swan|hemo)|(?<!\d)dt1|delta)|"
    + _words("loc|cal|swi|dsc|dce|asl|pwi|mtt|ttp|(3d)?tof|mra|mrv|mip|sub|map|seg|roi|stir|dir|3.?plane?").pattern,
    re.I,
)
_OTHER_PARTS = re.compile(
    r"spine|cervi[ck]|lumba|thorac|orbit|pituit|hypoph|" + _words("neck|[hbl]ws|sella|iac").pattern, re.I
)
# In order: a "T1 FLAIR" is T1-weighted, and a "T2 FLAIR" is FLAIR.
_WEIGHTINGS = {
    "T1": re.compile(r"t1|mp.?rage|spgr|bravo", re.I),
    "FLAIR": re.compile(r"flair|da(rk)?.?fl(uid)?|" + _words("fla|flr").pattern, re.I),
    "T2": re.compile(r"t2", re.I),
}
_BRANDS = r"dotarem|clariscan|magnevist|multihance|prohance|omniscan"
_AGENT = rf"(c|ce|con[a-z]*|kontr[a-z]*|gad[a-z]*|gd|km|mdc|enh[a-z]*|inj[a-z]*|iv|pdc|{_BRANDS})"
_WITHOUT = (
    r"(pre|before|prior.to|no|non|not|un|w/?o(ut)?|without|sans|avant|sin|sem|senza|ohne|o(?=\.)|o(?=.km)|vor|zonder|"
    r"uten|utan|bez)"
)
_NOT_ABOUT_CONTRAST = re.compile(
    r"(pre|post).?(op|surg|chemo|rad|rt|treat|therap|bio|er|fos)[a-z]*|(?<!\+)c.?spine", re.I
)
_BEFORE_CONTRAST = re.compile(
    rf"\(-\) ?{_AGENT}?|{_AGENT} ?\(-\)|(?<=t1w)pre|"
    + _words(rf"{_WITHOUT}([\W_]{{0,3}}{_AGENT})+|pre(reg)?|nati(v[eo]?|f)|plain|w/?o|s/c").pattern,
    re.I,
)
# The minus of "-Gd" or "C-" may be a mere dash.
MINUS_AGENT = re.compile(rf"(?<![^ _(])(-{_AGENT}|{_AGENT}-)(?![^ _)])", re.I)
# A C joined by a hyphen, as in T1-C, is written for either.
_AFTER_CONTRAST = re.compile(
    r"\+\s*(c|gd|km)|(?<![a-z])c\s*\+|post|t1w?(.?ce|c(?![a-z]))|(?<![^ _])c(?![^ _])|"
    + _words(rf"[wc]/c|\(c\)|ce|gd|gad\w*|km|mdc|[ck]ontrast\w*|enh\w*|inject\w*|{_BRANDS}").pattern,
    re.I,
)

_SEQUENCE_WORDS = r"t[12]w?|flair|fla|flr|mprage|f?spgr|bravo"
_LAYOUT_WORDS = r"ax(ial)?|tra(ns)?|sag(ittal)?|cor(onal)?|[23]d"
_FURTHER_WORDS = (
    rf"{_LAYOUT_WORDS}|([tf]|frf)?se|[tf]fe|tfl|gre|ir|tirm|space|spc|cube|vibe|propeller|multivane|fs|fatsat|spa?ir|"
    r"mpr|nd|reg|iso|dark|fluid|(pre|post)(con(trast)?)?|c|ce|gd|gad(o|olinium)?|km|mdc|contrast|native?|localizer|"
    r"scout|survey|dwi|diff|adc|dti|perf|swi|tof|star"
)
_STARTS_WITH_LAYOUT = re.compile(rf"o?({_LAYOUT_WORDS})", re.I)
_WORD = re.compile(r"\+?[^\W_]+")
# Words may be joined, as in AXT1POST, but only around a sequence's name: other chains might spell a person's.
_KNOWN = re.compile(
    rf"{_FURTHER_WORDS}|(o|s|e|{_FURTHER_WORDS})?({_FURTHER_WORDS})?({_SEQUENCE_WORDS}){{1,2}}({_FURTHER_WORDS}){{0,3}}",
    re.I,
)


def known_words(text: str) -> list[re.Match[str]]:
    """The words of ``text`` that are MRI vocabulary. Any other might name the patient."""
    return [word for word in _WORD.finditer(text) if _KNOWN.fullmatch(word[0].lstrip("+"))]


def without_layout(text: str) -> str:
    """Less an ending of known words that starts with a plane, 2D or 3D. Other known words may name a visit."""
    for word in known_words(text):
        ending = text[word.start() :]
        if _STARTS_WITH_LAYOUT.match(ending) and len(known_words(ending)) == len(_WORD.findall(ending)):
            return text[: word.start()].strip("-_. ")
    return text


def names_another_kind(text: str) -> bool:
    """A localiser, diffusion, perfusion, susceptibility, angiography, a subtraction, a mask or the like."""
    return bool(_OTHER_KINDS.search(text))


def names_another_part(text: str) -> bool:
    """The spine, the neck, or a detail such as the orbits, and not the brain too."""
    return bool(_OTHER_PARTS.search(text)) and not re.search(r"brain|head", text, re.I)


def named_weighting(text: str) -> str | None:
    """``"T1"``, ``"T2"`` or ``"FLAIR"``."""
    return next((name for name, pattern in _WEIGHTINGS.items() if pattern.search(text)), None)


def named_contrast(text: str, minus_denies: bool = True) -> bool | None:
    """Whether the text says that contrast agent was given, or that none was; ``None`` for neither or both."""
    plain = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    rest, before = _BEFORE_CONTRAST.subn(" ", _NOT_ABOUT_CONTRAST.sub(" ", plain))
    after = bool(_AFTER_CONTRAST.search(MINUS_AGENT.sub(" ", rest)))
    said_without = bool(before or (minus_denies and MINUS_AGENT.search(rest)))
    return None if after == said_without else after


def named_sequence(text: str) -> str | None:
    """The sequence that a file's name describes. Only known words count, so that ``pat1`` is no T1."""
    weighting = named_weighting(" ".join(word[0] for word in known_words(text)))
    if names_another_kind(text):
        return None
    return "T1c" if weighting == "T1" and named_contrast(text) else weighting
