"""The English spaCy pipeline that ships with corater: `spacy.load(corater_en.PIPELINE_DIRECTORY)`.

It was trained on Universal Dependencies English-EWT and, like it, is licensed under CC BY-SA 4.0.
"""

from pathlib import Path

PIPELINE_DIRECTORY = Path(__file__).with_name("data")
PROOFREADER_DIRECTORY = Path(__file__).with_name("proofreader")
"""The weights of the error taggers, which were also trained on REALEC, under the same licence."""
SYMBOLS_PATH = Path(__file__).with_name("spacy-symbols.json")
"""The strings for which spaCy reserves an ID, where a word or its prefix or suffix can be one."""
