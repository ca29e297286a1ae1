"""The kinds of furniture that the shipped models tell apart, and the everyday words for each."""

WORDS = {
    "chair": ("chair", "stool", "bench", "armchair"),
    "table": ("table", "desk"),
    "storage": ("storage", "cabinet", "bookcase", "shelf", "wardrobe", "cupboard", "rack"),
}


def category_named(word: str) -> str:
    """The category that a word, or its plural, stands for; empty if none."""
    word = word.strip().lower()
    return next((name for name, words in WORDS.items() if word in words or word.removesuffix("s") in words), "")
