"""What the shipped models can be asked about. Needs no torch."""

from collections.abc import Sequence

MOST_PARTS = 64
FURNITURE = ("chair", "table", "storage")  # what pose diffusion tells apart
PIECES = ("fragments", "mannequin")  # each has a pose diffusion model of its own
PRIORS = ("chair", "table", "airplane")  # what zero-shot has a prior for
WORDS = {
    "chair": ("chair", "stool", "bench", "armchair"),
    "table": ("table", "desk"),
    "storage": ("storage", "cabinet", "bookcase", "shelf", "wardrobe", "cupboard", "rack"),
    "fragments": ("fragments", "fragment", "sherd", "shard"),
    "mannequin": ("mannequin", "figure", "body", "human"),
    "airplane": ("airplane", "aeroplane", "plane"),
}


def category_named(word: str, among: Sequence[str] = FURNITURE) -> str:
    """The category that an everyday word, or its plural, stands for; empty if none."""
    word = word.strip().lower()
    return next((name for name in among if word in WORDS[name] or word.removesuffix("s") in WORDS[name]), "")
