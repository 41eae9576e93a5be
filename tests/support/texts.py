"""Model-written essays on the sample's prompt that no model here is trained on."""

import random

STRONG = """The lot beside our school has stood empty for years, and the council now has to choose \
between a garden and a car park. I believe the garden would serve more people for longer.

First, a garden is a classroom. Biology students could measure how quickly beans grow in different \
soil, and the canteen could use the vegetables that they harvest. Although a textbook can describe \
compost, turning a heap on a cold morning teaches the lesson far better.

Second, the neighbourhood needs somewhere to meet. Many families in the nearby flats have no yard, \
so a shared plot would let retired residents pass on their skills to teenagers. The plants would \
also soak up the rain that floods the pavement every autumn.

Drivers will object that parking is scarce in the morning. However, more spaces would only attract \
more traffic to a street where children cross. For these reasons, the town should plant the lot \
rather than pave it."""

WEAK = """i think they shoud make a car park becuase my mom cant never find no place for the car. \
garden is boring and it have bugs. so car park is more better thats what i think for the lot"""

OFF_TOPIC = """Glaciers form where more snow falls in winter than melts in summer. Over centuries \
the layers are pressed into dense blue ice, which creeps downhill under its own weight. As it \
moves, the ice plucks boulders from the valley floor and grinds the bedrock smooth. Geologists \
can therefore trace a vanished glacier by the scratches and ridges of gravel that it abandoned. \
Fjords in Norway were carved in this manner during the last ice age, and the ocean later drowned \
them."""

SPANISH = """Creo que el terreno junto a la escuela debería ser un jardín para toda la comunidad, \
porque los estudiantes pueden aprender mucho sobre las plantas y los vecinos necesitan un lugar \
tranquilo donde puedan pasar la tarde con sus hijos."""


def get_span_text(tokens, start=0, end=None):
    """Return the normalized text of `tokens` from index `start` to `end`."""
    words_and_spaces = zip(tokens.words.split()[start:end], tokens.spaces[start:end], strict=True)
    return "".join(word + " " * int(space) for word, space in words_and_spaces).rstrip()


def generate_random_sentences(seed, count):
    """Return `count` twelve-word sentences that share no long phrase with another `seed`'s."""
    rng = random.Random(seed)
    words = sorted({word for word in STRONG.lower().split() if word.isalpha()})
    return [" ".join(rng.choices(words, k=12)).capitalize() + "." for _ in range(count)]
