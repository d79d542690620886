"""Text as LaTeX that pdflatex sets without packages. Scripts that it has no fonts for stay as they are."""

import re
import unicodedata

from abline.present.text import printable

GREEK = dict(
    zip(
        "αβγδεϵζηθϑικλμνξπϖρϱσςτυφϕχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon epsilon zeta eta theta vartheta iota kappa lambda mu nu xi pi
        varpi rho varrho sigma varsigma tau upsilon varphi phi chi psi omega Gamma Delta Theta Lambda Xi Pi
        Sigma Upsilon Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
SIGNS = dict(
    zip(
        "≤≥≠≈≡∼∝√∞∓⋅∙∑∏∫∂∇∆∈∩∪∅⌊⌋⌈⌉→←↔↑↓⇒ℓ∗",
        """le ge ne approx equiv sim propto surd infty mp cdot cdot sum prod int partial nabla Delta in cap
        cup emptyset lfloor rfloor lceil rceil to gets leftrightarrow uparrow downarrow Rightarrow ell
        ast""".split(),  # noqa: SIM905
        strict=True,
    )
)
MATH = (
    {character: f"\\{name}" for character, name in (GREEK | SIGNS).items()}
    # TeX has no names for the Greek letters that look like Latin ones.
    | {greek: rf"\mathrm{{{latin}}}" for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)}
    | {"ο": "o", "−": "-", "′": "'", "″": "''", "<": "<", ">": ">", "|": "|"}
)
MATH_ACCENTS = {
    "\u0301": "acute",
    "\u0302": "hat",
    "\u0303": "tilde",
    "\u0304": "bar",
    "\u0305": "bar",
    "\u0307": "dot",
    "\u0308": "ddot",
}
# These are missing from LaTeX's default font encoding.
ONLY_IN_T1 = dict(
    zip(
        'ðÐþÞđĐŋŊ«»‹›„‚"',
        """dh DH th TH dj DJ ng NG guillemotleft guillemotright guilsinglleft guilsinglright quotedblbase
        quotesinglbase textquotedbl""".split(),  # noqa: SIM905
        strict=True,
    )
)
OGONEK = "\u0328"
TEXT = (
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # after \\ or a rule these would be options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {character: rf"\UseTextSymbol{{T1}}{{\{name}}}" for character, name in ONLY_IN_T1.items()}
    | {"⁄": "/", "\u200b": ""}
)
SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
LETTER = re.compile(".[\u0300-\u036f]*", re.DOTALL)  # with its accents


def escaped(text: str) -> str:
    return LETTER.sub(lambda match: _letter(match[0]), unicodedata.normalize("NFC", printable(text)))


def _letter(letter: str) -> str:
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if letter in MATH:
        return f"${MATH[letter]}$"
    if letter in TEXT:
        return TEXT[letter]
    if accents == [OGONEK]:
        return rf"\UseTextAccent{{T1}}{{\k}}{{{escaped(base)}}}"
    # As in β̂ or x̄, which unlike é are no single character.
    mathematical = base in MATH or (len(letter) > 1 and base.isascii() and base.isalpha())
    if mathematical and all(accent in MATH_ACCENTS for accent in accents):
        symbol = MATH.get(base, base)
        for accent in accents:
            symbol = rf"\{MATH_ACCENTS[accent]}{{{symbol}}}"
        return f"${symbol}$"
    if len(letter) > 1:
        return "".join(map(_letter, letter))
    plain = unicodedata.normalize("NFKC", letter)  # µ is μ, and ℃ is °C
    kind = unicodedata.decomposition(letter).partition(" ")[0]
    if kind in SCRIPTS:
        return rf"\{SCRIPTS[kind]}{{{escaped(plain)}}}"
    if kind == "<fraction>":
        numerator, _, denominator = plain.partition("⁄")
        return rf"$\frac{{{numerator}}}{{{denominator}}}$"
    if plain == letter or unicodedata.combining(plain[-1]):  # an accent by itself is known to LaTeX
        return letter
    return escaped(plain)
