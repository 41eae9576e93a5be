"""Model-written answers to one question, each scored by how many key points it makes."""

POINTS = (
    ("The mRNA is copied from the DNA.", "First the DNA is transcribed into mRNA."),
    ("Then the mRNA is read by the ribosome.", "A ribosome is reading the codons."),
    (
        "The tRNA carries amino acids to make a long chain.",
        "Amino acids are joined in a long chain.",
    ),
)
"""Two wordings of each key point."""
_DISTRACTORS = (
    "The cell divides.",
    "It needs energy from food.",
    "The organelles do their job.",
    "",
)
CORRECT_ANSWER = " ".join(point[0] for point in POINTS)


def generate_answer(rng):
    """Return a random answer and its score."""
    points = [rng.choice(point) for point in POINTS if rng.random() < 0.6]
    distractors = rng.sample(_DISTRACTORS, 1 if points else 2)
    return " ".join([*points, *distractors]).strip(), len(points)
