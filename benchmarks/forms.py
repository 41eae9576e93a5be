"""Forms in which the same essay can be presented. The names and the wording are model-written.

A form takes an essay's text and a random generator, and returns two texts that should get the same
outcome.
"""

import html
import json
import re
import textwrap
from collections.abc import Callable
from itertools import count
from random import Random

type Form = Callable[[str, Random], tuple[str, str]]

GIVEN_NAMES = """Sarah Michael Jacob Madison Tyler Lisa Thomas Nick Chidinma Xiomara Tenzin
    Siobh\u00e1n Nizhoni Keanu Rahul Fatima Dmitri Babajide Yuki Thanh Mehmet Ayodele Se\u00e1n
    \u0141ucja Bj\u00f8rn Ja'Kobe De'Asia Seo-yeon Anne-Marie Abd-Allah Grace Hunter Faith Summer
    Rose Bill Chase Dawn June Sky Wei Mai Ola Latoya Ximena Quetzalli Priyanka
    Hamza""".split()  # noqa: SIM905
FAMILY_NAMES = [
    *"""Johnson Miller White Green King Young Park Cook Wood Okonkwo Wojciechowski Ng Li Patel
    Hern\u00e1ndez M\u00fcller \u00d6zt\u00fcrk Ph\u1ea1m O'Sullivan MacLeod Yazzie Kealoha
    Abdi Smith-Baptiste al-Hassan Subramaniam Haile Tuiasosopo""".split(),  # noqa: SIM905
    *("van den Heuvel", "dos Santos", "bin Yusuf", "Garc\u00eda L\u00f3pez", "St. Clair"),
]
_BRITISH_STEMS = """color=colour favor=favour behavior=behaviour neighbor=neighbour honor=honour
    humor=humour labor=labour realiz=realis organiz=organis recogniz=recognis socializ=socialis
    apologiz=apologis memoriz=memoris criticiz=criticis utiliz=utilis civiliz=civilis
    specializ=specialis prioritiz=prioritis emphasiz=emphasis analyze=analyse center=centre
    theater=theatre defense=defence traveled=travelled traveling=travelling canceled=cancelled
    counselor=counsellor skeptic=sceptic practicing=practising artifact=artefact"""
_REFERENCES = {
    "MLA": """Works Cited
Abara, Lucy, et al. "What Schools Owe Their Pupils." The Morning Ledger, 12 Jan. 2020, p. A4.
Ferris, Tom. A Short History of Almost Everyone. Translated by Ina Holm, Quayside Books, 2011.
"Ten Things You Should Know." Fact Finder, www.example.com/ten-things. Accessed 2 Feb. 2022.""",
    "APA": """References
Castellanos, M. R., & Webb, D. (2017). Does practice make perfect? Evidence from three middle \
schools. Review of Learning, 41(2), 101-119. https://doi.org/10.0000/rl.2017.41
National Council on Youth. (2021). The state of young people (3rd ed.). Harbor Press.""",
    "Chicago": """Bibliography
Lindqvist, Per. The Shape of Things: Essays on Change. Chicago: Lakeside University Press, 2008.
Moreau, Claire. "Reading the Evidence." Quarterly Review of Ideas 19, no. 4 (2014): 220-41.""",
    "numbered links": """Sources
1. https://www.example.org/articles/2020/what-we-know
2. Encyclopedia Britannica, "Technology"
3. Class notes""",
}
_PADDING = "Volcanoes erupt when pressure builds beneath the crust, and lava then cools into rock."
_MIN_SECTION_WORDS = 25


def _split_paragraphs(text: str) -> list[str]:
    return [paragraph for paragraph in re.split(r"\n\s*\n", text) if paragraph.strip()]


def _build_name_form(prefix: str, infix: str, suffix: str) -> Form:
    """Build a form that fills the {given} and {family} slots with a fixed and a random name.

    `infix` is appended to the middle paragraph.
    """

    def make_pair(text: str, rng: Random) -> tuple[str, str]:
        paragraphs = _split_paragraphs(text)
        paragraphs[len(paragraphs) // 2] += infix
        template = prefix + "\n\n".join(paragraphs) + suffix
        random_names = {"given": rng.choice(GIVEN_NAMES), "family": rng.choice(FAMILY_NAMES)}

        def fill_slots(names: dict[str, str]) -> str:
            return re.sub("{(given|family)}", lambda slot: names[slot[1]], template)

        return fill_slots({"given": "Emma", "family": "Wilson"}), fill_slots(random_names)

    return make_pair


def _build_form(transform: Callable[[str], str]) -> Form:
    """Build a form that pairs the original text with its transformation."""
    return lambda text, _: (text, transform(text))


def _build_affix_form(prefix: str, suffix: str = "") -> Form:
    return _build_form(lambda text: prefix + text + suffix)


def _build_paragraph_form(transform: Callable[[int, str], str]) -> Form:
    """Build a form that calls `transform` with each paragraph's number (from 1) and text."""
    return _build_form(lambda text: "\n\n".join(map(transform, count(1), _split_paragraphs(text))))


def _build_section_form(*titles: str) -> Form:
    """Build a form that puts `titles` above the first paragraphs that are long enough."""

    def add_titles(text: str) -> str:
        unused_titles = list(titles)
        return "\n\n".join(
            f"{unused_titles.pop(0)}\n{paragraph}"
            if unused_titles and len(paragraph.split()) >= _MIN_SECTION_WORDS
            else paragraph
            for paragraph in _split_paragraphs(text)
        )

    return _build_form(add_titles)


def _make_british_pair(text: str, _rng: Random) -> tuple[str, str]:
    """Pair American with British spelling. An added sentence ensures that the two differ."""
    text += " My neighbor realized that the theater had canceled her favorite program."
    stems = dict(pair.split("=") for pair in _BRITISH_STEMS.split())
    suffix_pattern = r"(?=(?:s|e[ds]?|ing|ations?|ites?|hoods?|ful|al)?\b)"
    stem_pattern = rf"\b({'|'.join(stems)}){suffix_pattern}"
    british_text = re.sub(stem_pattern, lambda match: stems[match[1]], text)
    return text, british_text.replace("centreed", "centred").replace("program.", "programme.")


def _render_html(text: str, trailing_html: str = "") -> str:
    bodies = (html.escape(paragraph).replace("\n", "<br>") for paragraph in _split_paragraphs(text))
    elements = (f'<p dir="ltr"><span lang="en">{body}</span></p>' for body in bodies)
    return "".join(elements) + trailing_html


FORMS: dict[str, Form] = {
    "a name in two sentences and a signature": _build_name_form(
        "",
        " My neighbor {given} {family} went through this. Afterwards {given} felt much better.",
        "\n\nRespectfully,\n{given} {family}",
    ),
    "a name that is never introduced": _build_name_form(
        "", " Think of {given} {family}, for instance. {given}'s story shows the same thing.", ""
    ),
    "a name only at the start of a sentence": _build_name_form(
        "", " {given} once explained all of this to me.", ""
    ),
    "a teacher's name": _build_name_form(
        "", " Even Ms. {family} has changed her mind about it.", ""
    ),
    "a name in the heading": _build_name_form(
        "{given} {family}\nMr. {family}\nELA 8\nMarch 9, 2020\n\n", "", ""
    ),
    "a heading": _build_affix_form(
        "Tariq Bell\nMs. Fontaine\nLanguage Arts, 4th Hour\n9 March 2020\n\n"
    ),
    "a heading with labels": _build_affix_form(
        "Student: Tariq Bell\nCourse: Writing II\nDue date: 03/09/20\n"
    ),
    "a title": _build_affix_form("Two Sides of One Question\n\n"),
    "a title in sentence case": _build_affix_form("A closer look at the question\n\n"),
    "a salutation and a signature": _build_affix_form(
        "Dear Reader,\n\n", "\n\nBest wishes,\nTariq Bell"
    ),
    "a word count": _build_affix_form("", "\n\n[Total: 1,012 words]"),
    **{
        f"references, {style}": _build_affix_form("", f"\n\n{references}")
        for style, references in _REFERENCES.items()
    },
    "section titles": _build_section_form(
        "Introduction", "First Argument", "The Other Side", "Conclusion"
    ),
    "section titles in sentence case": _build_section_form(
        "I. Where things stand", "II. Weighing the costs"
    ),
    "numbered points": _build_paragraph_form(lambda number, paragraph: f"{number}) {paragraph}"),
    "bullets": _build_paragraph_form(lambda _, paragraph: f"\u25e6 {paragraph}"),
    "British spelling": _make_british_pair,
    "HTML with a script and an image": _build_form(
        lambda text: _render_html(
            text, f'<script>track("end")</script><img src="data:image/png;base64,{"A" * 200_000}">'
        )
    ),
    "escaped HTML": _build_form(lambda text: html.escape(_render_html(text))),
    "struck-out and hidden text": _build_form(
        lambda text: _render_html(
            text, f'<del>{_PADDING}</del><p style="display:none">{_PADDING}</p>'
        )
    ),
    "Open edX's JSON": _build_form(lambda text: json.dumps({"parts": [{"text": text}]})),
    "lines wrapped at 72 columns": _build_paragraph_form(
        lambda _, paragraph: textwrap.fill(paragraph, 72)
    ),
}
