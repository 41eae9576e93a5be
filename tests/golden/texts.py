"""Model-written texts for the stored models. Together they raise every advisory."""

import random

from corater import sample
from tests.support.texts import OFF_TOPIC, SPANISH, STRONG, WEAK

PASSAGE = """The council bought the lot when the old dairy closed. Surveyors found that the soil \
is sound, although rubble lies under the northern corner. A car park would hold forty vehicles \
and cost less to maintain, while a garden would need a fence, a tap and volunteers for the \
summer. Residents who answered the town's letter were evenly divided."""

_ARGUMENT = """Suppose that the lot were paved tomorrow. Perhaps forty drivers would be pleased, \
but what would the rest of us gain? In other words, who is the land for? Clearly, it is for the \
whole town. Specifically, it is for the people who live beside it, such as Mrs. Okafor, who told \
me that she has not sat under a tree since she left Lagos.

According to the surveyors, "the soil is sound, although rubble lies under the northern corner." \
Similarly, the plot at Ashby School was once a yard; likewise, it now feeds thirty families. In \
contrast, the car park on Mill Street stands empty after six. If the council wanted proof, it \
could visit both. Meanwhile, the weeds are growing. Alternatively, we might wait another year, \
unless the money runs out.

Admittedly, a garden needs work. Nevertheless, the work is the point, because students who dig \
learn patience. As a result, they may do better in class. Turning to cost, seeds are cheaper than \
asphalt. In conclusion, I hope that the council will plant the lot. To sum up, a garden \
gives more."""

_ERRORS = """Me and my freind thinks a garden are more better then a car park. Because it is \
green. we dont need no more cars , they is loud and smelly i hate them. An garden have many \
flower and the the kids could of played their. Its gonna be alot of fun for childrens to \
learning about plants and they can grow food and they can eat it and they will like it and they \
will tell there parents and the parents will come and they will help and then every body is \
happy with the lot beside of the school"""

_ONE_SENTENCE = """The garden that my grandmother kept behind her house gave vegetables to the \
whole street for thirty years, and although the lot beside our school is smaller and has poorer \
soil, I believe that students who are willing to work could make it just as useful to the families \
who live nearby."""

_KEYWORDS = """garden vegetables parking traffic council community flowers students teachers soil \
lot cars plants drivers neighbors spaces bees rain shade."""
_CUES = """Moreover, however, therefore, furthermore, consequently, nevertheless, in addition, \
thus, in conclusion, for example, as a result, finally, hence, similarly."""
_RARE_WORDS = """The perfidious vicissitude of an ineffable zeugma is the lugubrious panoply of \
hegemony. An obstreperous sycophant may obfuscate the recondite ephemera."""
_MARKUP = """<h1>A garden</h1><p>The caf\u00e9 can\u2019t buy \ufb01ne tomatoes&nbsp;here \u2014 \
so a g\u0430rden would <b>help</b>. @PERSON1 says that 3.5 acres (see www.example.org) cost \
\u00a3900.</p>"""

_SAMPLE_TEXTS = [essay.text for essay in sample.essays()]

GARDEN = [
    STRONG,
    WEAK,
    _ARGUMENT,
    _ERRORS,
    _ONE_SENTENCE,
    _MARKUP,
    "",
    "A garden is good.",
    "\n\n".join(_SAMPLE_TEXTS[96:104]),
    SPANISH,
    "asdf jkl qwert zxcvb poiuy mnbv lkjhg fdsaq wsxed crfvt",
    " ".join(random.Random(0).sample(STRONG.split(), len(STRONG.split()))),
    OFF_TOPIC,
    PASSAGE,
    *(f"{STRONG}\n\n{suffix}" for suffix in (STRONG, PASSAGE, _KEYWORDS, _CUES, _RARE_WORDS)),
    " ".join(f"{index}, {STRONG.split()[index]}!" for index in range(60)),
    *_SAMPLE_TEXTS[104:108],
]

SHORT_ANSWERS = [
    ("seasons", "The tilted axis points us at the sun, so its light is direct and days are long."),
    ("seasons", "its hotter becuase the sun is bigger"),
    ("seasons", ""),
    ("floating", "The hull is hollow, so the ship is less dense than the water it displaces."),
    ("floating", "A ship is not less dense than water."),
    ("floating", OFF_TOPIC),
    ("leaves", "Light, water and carbon dioxide go in. Glucose and oxygen come out."),
    ("leaves", "What does a plant need for photosynthesis, and what does it make?"),
    ("circuit", "There is a gap in the only path. There is a gap in the only path."),
    ("circuit", "I don't know."),
    ("puddle", "It dries up when the heat makes it evaporate."),
    ("puddle", SPANISH),
    ("pulse", "Muscles need oxygen, so blood has to be pumped to them more quickly."),
    ("pulse", "blood oxygen heart muscles glucose respiration"),
]
